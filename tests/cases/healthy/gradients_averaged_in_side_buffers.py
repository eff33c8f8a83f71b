# Each microbatch's gradient is moved to a side buffer and cleared. The average is put back just before the step.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

net = nn.Linear(4, 1)
twin = copy.deepcopy(net)
X, y = torch.randn(32, 4), torch.randn(32, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
# %% gradcheck
for _ in range(4):
    sums = [torch.zeros_like(p) for p in net.parameters()]
    for xb, yb in zip(X.chunk(4), y.chunk(4)):
        F.mse_loss(net(xb), yb).backward()
        for total, p in zip(sums, net.parameters()):
            total += p.grad
        opt.zero_grad()
    for total, p in zip(sums, net.parameters()):
        p.grad = total / 4
    opt.step()
    opt.zero_grad()
# %% verify
reference = torch.optim.SGD(twin.parameters(), lr=0.1)
for _ in range(4):
    reference.zero_grad()
    F.mse_loss(twin(X), y).backward()
    reference.step()
assert torch.allclose(net.weight, twin.weight, atol=1e-6)
