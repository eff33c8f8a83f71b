# Parametrized layers compute their weights on each use, and spectral norm iterates in place under no_grad.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.parametrizations import orthogonal, spectral_norm, weight_norm

model = nn.Sequential(spectral_norm(nn.Linear(4, 6)), nn.Tanh(), orthogonal(nn.Linear(6, 6)), nn.Tanh())
model.append(weight_norm(nn.Linear(6, 1)))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for x in torch.randn(6, 16, 4):
    optimizer.zero_grad()
    (F.softplus(model(x + 1)) + F.softplus(-model(x - 1))).mean().backward()
    optimizer.step()
# %% verify
assert all(p.grad.any() for p in model.parameters())
