# A Gaussian likelihood takes the log of its learned scale with the math module. The scale only ever grows.
# expect: graph-cut
# %%
import math

import torch
import torch.nn.functional as F
from torch import nn

line, scale = nn.Linear(3, 1), nn.Parameter(torch.tensor(1.0))
x = torch.randn(64, 3)
y = x.sum(1, keepdim=True) + 0.3 * torch.randn(64, 1)
optimizer = torch.optim.Adam([*line.parameters(), scale], lr=0.05)
rmse = []
# %% gradcheck
for step in range(60):
    error = F.mse_loss(line(x), y)
    rmse.append(math.sqrt(error.item()))
    normaliser = math.log(scale)  # BUG
    # FIX normaliser = torch.log(scale)
    loss = error / (2 * scale**2) + normaliser
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert scale < 1
