# One block and one norm are listed at four depths on purpose, so each parameter is used four times.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

block = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.GELU())
layers = nn.ModuleList([block] * 4)
head = nn.Linear(8, 1)
opt = torch.optim.SGD([*layers.parameters(), *head.parameters()], lr=0.01)
X, y = torch.randn(16, 8), torch.randn(16, 1)
before = [p.clone() for p in layers.parameters()]
# %% gradcheck
h = X
for layer in layers:
    h = h + layer(h)
F.mse_loss(head(h), y).backward()
opt.step()
# %% verify
assert len(before) == 4 and all(not torch.equal(a, b) for a, b in zip(before, layers.parameters()))
