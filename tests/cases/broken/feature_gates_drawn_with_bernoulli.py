# Learned keep-probabilities are turned into a mask by torch.bernoulli, whose derivative is defined as zero.
# expect: zero-gradient graph-cut
# names: keep_logits
# %%
import torch
from torch import nn


class Selector(nn.Module):
    def __init__(self):
        super().__init__()
        self.keep_logits, self.readout = nn.Parameter(torch.zeros(6)), nn.Linear(6, 1)

    def forward(self, x):
        keep = self.keep_logits.sigmoid().expand_as(x)
        mask = torch.bernoulli(keep)  # BUG
        # FIX mask = torch.bernoulli(keep.detach()) + keep - keep.detach()
        return self.readout(x * mask)


model = Selector()
optimizer = torch.optim.Adam(model.parameters(), lr=5e-2)
x = torch.randn(32, 6)
y = x[:, :1] - x[:, 1:2]
# %% gradcheck
for step in range(6):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
# %% verify
assert model.keep_logits.abs().sum() > 0
