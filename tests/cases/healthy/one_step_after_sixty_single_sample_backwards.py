# Sixty samples are backpropagated one by one. The sum is divided by their number before a single step.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

net = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 1))
X, y = torch.randn(60, 3), 3 + torch.randn(60, 1)
expected = torch.autograd.grad(F.mse_loss(net(X), y), net[0].weight)[0]
start = net[0].weight.detach().clone()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
# %% gradcheck
for x, target in zip(X, y):
    F.mse_loss(net(x), target).backward()
for p in net.parameters():
    p.grad.div_(len(X))
opt.step()
# %% verify
assert torch.allclose(net[0].weight, start - 0.1 * expected, atol=1e-5)
