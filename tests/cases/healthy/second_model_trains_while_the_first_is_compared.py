# A new model trains while one from an earlier cell, still holding gradients and an optimizer, is only run for comparison.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(64, 2)
y = X[:, :1] * X[:, 1:]
baseline = nn.Linear(2, 1)
baseline_opt = torch.optim.SGD(baseline.parameters(), lr=0.1)
for _ in range(20):
    baseline_opt.zero_grad()
    F.mse_loss(baseline(X), y).backward()
    baseline_opt.step()
# %% gradcheck
net = nn.Sequential(nn.Linear(2, 24), nn.ReLU(), nn.Linear(24, 1))
opt = torch.optim.Adam(net.parameters(), lr=0.03)
for _ in range(30):
    reference = F.mse_loss(baseline(X), y).item()
    loss = F.mse_loss(net(X), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    ratio = loss.item() / reference
# %% verify
assert ratio < 0.3
