# Parameter groups are built from each layer's weight, but weight normalisation computes that attribute on demand.
# expect: non-leaf
# %%
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

layers = [weight_norm(nn.Conv1d(2, 4, 3, padding=1)), weight_norm(nn.Conv1d(4, 1, 3, padding=1))]  # BLAME
model = nn.Sequential(layers[0], nn.Tanh(), layers[1])
start = layers[0].weight.detach().clone()
x, y = torch.randn(6, 2, 10), torch.randn(6, 1, 10)
# %% gradcheck
decayed = [layer.weight for layer in layers]  # BUG
# FIX decayed = [p for layer in layers for p in layer.parametrizations.weight.parameters()]
groups = [{"params": decayed}, {"params": [layer.bias for layer in layers], "weight_decay": 0.0}]
optimizer = torch.optim.AdamW(groups, lr=1e-2)  # BLAME
for step in range(4):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, layers[0].weight)
