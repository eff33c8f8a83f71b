# Sharpness-aware minimisation throws away its first gradient after using it to nudge the weights.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, x = nn.Sequential(nn.Linear(5, 10), nn.ReLU(), nn.Linear(10, 2)), torch.randn(32, 5)
y = (x[:, 0] > 0).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
# %% gradcheck
for step in range(15):
    F.cross_entropy(model(x), y).backward()
    with torch.no_grad():
        norm = torch.stack([p.grad.norm() for p in model.parameters()]).norm().item()
        nudges = [0.05 * p.grad / norm for p in model.parameters()]
        for p, nudge in zip(model.parameters(), nudges):
            p.add_(nudge)
    optimizer.zero_grad()
    F.cross_entropy(model(x), y).backward()
    with torch.no_grad():
        for p, nudge in zip(model.parameters(), nudges):
            p.sub_(nudge)
    optimizer.step()
    optimizer.zero_grad()
# %% verify
assert F.cross_entropy(model(x), y) < 0.5
