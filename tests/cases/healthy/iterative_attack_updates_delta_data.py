# A projected attack writes into the data of a perturbation and clears only that gradient. The classifier is never stepped.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

X = torch.rand(32, 10)
net = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 3))
y = net(X).argmax(1)
weights = copy.deepcopy(net.state_dict())
# %% gradcheck
delta = torch.zeros_like(X, requires_grad=True)
for t in range(10):
    loss = nn.CrossEntropyLoss()(net(X + delta), y)
    loss.backward()
    delta.data = (delta + 0.02 * delta.grad.detach().sign()).clamp(-0.1, 0.1)
    delta.grad.zero_()
# %% verify
assert F.cross_entropy(net(X + delta), y) > F.cross_entropy(net(X), y) and delta.abs().max() <= 0.1001
assert all(torch.equal(v, weights[k]) for k, v in net.state_dict().items())
