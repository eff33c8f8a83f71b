# Cross-validation reuses one model and one optimizer, restoring the initial state of both for each fold.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(90, 4)
y = (X[:, 0] + X[:, 1] > 0).long()
net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
opt = torch.optim.Adam(net.parameters(), lr=0.05)
initial = copy.deepcopy((net.state_dict(), opt.state_dict()))
scores = []
# %% gradcheck
for fold in range(3):
    held = torch.arange(90) % 3 == fold
    for _ in range(15):
        opt.zero_grad()
        F.cross_entropy(net(X[~held]), y[~held]).backward()
        opt.step()
    scores.append((net(X[held]).argmax(1) == y[held]).float().mean().item())
    net.load_state_dict(initial[0])
    opt.load_state_dict(initial[1])
# %% verify
assert min(scores) > 0.8 and torch.equal(net[0].weight, initial[0]["0.weight"])
