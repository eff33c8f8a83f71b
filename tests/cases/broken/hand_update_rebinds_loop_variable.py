# A hand-written SGD loop assigns to its loop variable, so the model's weights never change.
# expect: no-update not-optimized
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 1))
x, y = torch.randn(20, 3), torch.randn(20, 1)
losses = []
# %% gradcheck
for step in range(8):
    model.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    with torch.no_grad():
        for p in model.parameters():
            p = p - 0.1 * p.grad  # BUG
            # FIX p -= 0.1 * p.grad
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
