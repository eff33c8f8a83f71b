# Fourteen layers start from unit-variance weights. Gradients are astronomically large from the first step.
# expect: exploding-gradient
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

layers = [nn.Linear(32, 32) for _ in range(14)]
for layer in layers:
    nn.init.normal_(layer.weight)  # BUG
    # FIX nn.init.kaiming_normal_(layer.weight)
model = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())], nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
# %% gradcheck
for x in torch.randn(10, 16, 32):
    optimizer.zero_grad()
    F.mse_loss(model(x), x[:, :1]).backward()
    optimizer.step()
# %% verify
assert layers[0].weight.grad.norm() < 1e3
