# Reptile trains throwaway copies and moves the real model towards them. That model never gets a gradient.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
x = torch.linspace(-1, 1, 16)[:, None]
before = F.mse_loss(model(x), x).item()
# %% gradcheck
for task in range(5):
    learner = copy.deepcopy(model)
    inner = torch.optim.SGD(learner.parameters(), lr=0.1)
    for step in range(4):
        inner.zero_grad()
        F.mse_loss(learner(x), (0.8 + 0.1 * task) * x).backward()
        inner.step()
    for slow, fast in zip(model.parameters(), learner.parameters()):
        slow.data += 0.5 * (fast.data - slow.data)
# %% verify
assert F.mse_loss(model(x), x) < before
