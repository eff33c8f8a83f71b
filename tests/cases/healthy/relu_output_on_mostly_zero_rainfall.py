# A ReLU keeps predicted rainfall non-negative. With one sample a step, dry days give an exactly zero gradient.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(60, 2)
rain = (2 * X[:, :1] - 1).relu()
net = nn.Sequential(nn.Linear(2, 1), nn.ReLU())
nn.init.constant_(net[0].bias, 1.0)
opt = torch.optim.SGD(net.parameters(), lr=0.08)
# %% gradcheck
for epoch in range(3):
    for x, target in zip(X, rain):
        opt.zero_grad()
        F.mse_loss(net(x), target).backward()
        opt.step()
# %% verify
assert F.mse_loss(net(X), rain) < 0.05 * rain.var() and (net(X) == 0).float().mean() > 0.4
