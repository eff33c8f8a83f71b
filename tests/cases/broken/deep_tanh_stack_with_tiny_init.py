# Twelve layers are initialised with a standard deviation of 0.01. Gradients shrink at every layer going back.
# expect: vanishing-gradient
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

layers = [nn.Linear(16, 16) for _ in range(12)]
for layer in layers:
    nn.init.normal_(layer.weight, std=0.01)  # BUG
    # FIX nn.init.orthogonal_(layer.weight)
model = nn.Sequential(*[part for layer in layers for part in (layer, nn.Tanh())], nn.Linear(16, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
# %% gradcheck
for x in torch.randn(12, 32, 16):
    optimizer.zero_grad()
    F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    optimizer.step()
# %% verify
assert layers[0].weight.grad.norm() > 1e-4
