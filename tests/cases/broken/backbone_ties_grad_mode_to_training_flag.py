# The backbone is put in eval mode to hold its batch statistics. Its weights, which should be tuned, stop too.
# expect: grad-disabled
# names: conv.weight
# %%
import torch
from torch import nn


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(2, 6, 3, bias=False), nn.BatchNorm1d(6)

    def forward(self, x):
        with torch.set_grad_enabled(self.training):  # BUG
            return self.norm(self.conv(x)).relu().mean(-1)  # BUG
        # FIX return self.norm(self.conv(x)).relu().mean(-1)


backbone, head = Backbone(), nn.Linear(6, 2)
start = backbone.conv.weight.detach().clone()
optimizer = torch.optim.Adam([{"params": backbone.parameters(), "lr": 1e-3}, {"params": head.parameters()}], lr=1e-2)
batches = [(torch.randn(2, 2, 12), torch.tensor([0, 1])) for _ in range(5)]
# %% gradcheck
head.train()
backbone.eval()  # BLAME
for x, y in batches:
    optimizer.zero_grad()
    nn.functional.cross_entropy(head(backbone(x)), y).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, backbone.conv.weight)
