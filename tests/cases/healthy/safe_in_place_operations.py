# In-place ReLU, a residual +=, and slice assignment, all on values that backward does not need.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(3, 3, 3, padding=1, bias=False), nn.BatchNorm1d(3)
        self.act, self.out = nn.ReLU(inplace=True), nn.Linear(24, 5)

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += x
        logits = self.out(self.act(y).flatten(1))
        logits[:, 4] = float("-inf")
        return logits


model = Block()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
# %% gradcheck
for x in torch.randn(6, 16, 3, 8):
    loss = F.cross_entropy(model(x), x[:, 0, :4].argmax(1))
    loss /= 2
    optimizer.zero_grad(set_to_none=False)
    loss.backward()
    optimizer.step()
# %% verify
assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())
