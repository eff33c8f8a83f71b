# Targets contain NaN and a distance can be zero. Both are made safe before the risky op, so gradients stay finite.
# expect: healthy
# %%
import math

import torch
from torch import nn

model, x = nn.Linear(4, 3), torch.randn(20, 4)
y = x[:, :3].clone()
y[::3, 1], y[5] = math.nan, math.nan
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
# %% gradcheck
for step in range(8):
    squared = torch.where(y.isnan(), 0.0, model(x) - y).square().sum(1)
    distance = torch.where(squared > 0, squared, 1.0).sqrt() * (squared > 0)
    optimizer.zero_grad()
    distance.mean().backward()
    optimizer.step()
# %% verify
assert model.weight.grad.isfinite().all() and model.weight.grad.any()
