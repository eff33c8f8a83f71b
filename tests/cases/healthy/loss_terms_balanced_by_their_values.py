# Each loss term is weighted by a float taken from the terms themselves. Every term still has its graph.
# expect: healthy
# %%
import math

import torch
import torch.nn.functional as F
from torch import nn

net = nn.ModuleDict({"body": nn.Linear(5, 10), "size": nn.Linear(10, 1), "kind": nn.Linear(10, 3)})
optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
x = torch.randn(48, 5)
history = []
# %% gradcheck
for step in range(20):
    hidden = net.body(x).tanh()
    size = F.mse_loss(net.size(hidden), 5 * x[:, :1])
    kind = F.cross_entropy(net.kind(hidden), x[:, 2:].argmax(1))
    ratio = math.sqrt(kind.item() / size.item())
    optimizer.zero_grad()
    (ratio * size + kind / kind.detach()).backward()
    optimizer.step()
    history.append((size.item(), kind.item()))
# %% verify
assert all(after < before for before, after in zip(history[0], history[-1]))
