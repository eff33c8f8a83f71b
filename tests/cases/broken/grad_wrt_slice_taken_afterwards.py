# A derivative is requested for a column sliced after the forward pass. autograd.grad says it was not used.
# expect: unused-parameter non-leaf
# line: optional
# %%
import torch
from torch import nn

net = nn.Sequential(nn.Linear(2, 12), nn.Tanh(), nn.Linear(12, 1))
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
# %% gradcheck
for step in range(4):
    points = torch.rand(20, 2, requires_grad=True)
    u = net(points)
    u_t = torch.autograd.grad(u.sum(), points[:, 1], create_graph=True)[0]  # BUG
    # FIX u_t = torch.autograd.grad(u.sum(), points, create_graph=True)[0][:, 1]
    optimizer.zero_grad()
    (u_t + u[:, 0] - 1).square().mean().backward()
    optimizer.step()
# %% verify
assert step == 3
