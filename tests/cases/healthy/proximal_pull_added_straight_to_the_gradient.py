# A federated client adds its proximal pull to .grad by hand, reading both sets of weights through .data.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

server = nn.Linear(4, 1)
X = torch.randn(40, 4)
y = 2 * X.sum(1, keepdim=True)
drift = {}
# %% gradcheck
for mu in (0.0, 3.0):
    client = copy.deepcopy(server)
    opt = torch.optim.SGD(client.parameters(), lr=0.1)
    for _ in range(15):
        opt.zero_grad()
        F.mse_loss(client(X), y).backward()
        for w, anchor in zip(client.parameters(), server.parameters()):
            w.grad.data += mu * (w.data - anchor.data)
        opt.step()
    drift[mu] = (client.weight - server.weight).norm().item()
# %% verify
assert 0 < drift[3.0] < 0.7 * drift[0.0]
