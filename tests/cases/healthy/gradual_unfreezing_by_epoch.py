# Layers are unfrozen from the top, one per stage. The optimizer has held all of them from the start.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

layers = [nn.Linear(6, 6) for _ in range(3)]
model = nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2]).requires_grad_(False)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for layer in reversed(layers):
    layer.requires_grad_(True)
    for x in torch.randn(6, 16, 6):
        optimizer.zero_grad()
        F.cross_entropy(model(x), x.argmax(1)).backward()
        optimizer.step()
# %% verify
assert all(p.grad.any() for p in model.parameters())
