# A walk-through does the forward pass, the backward pass and the step in three separate cells.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

net = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.05)
X, y = torch.randn(8, 4), torch.randn(8, 1)
# %%
loss = F.mse_loss(net(X), y)
# %% gradcheck
opt.zero_grad()
loss.backward()
print(net[0].bias.grad)
# %% verify
opt.step()
assert F.mse_loss(net(X), y) < loss
