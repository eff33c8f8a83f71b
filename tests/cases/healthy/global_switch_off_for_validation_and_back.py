# Validation switches gradients off globally and restores them. Its loss drives a scheduler and a best-model copy.
# expect: healthy
# %%
import copy
import math

import torch
import torch.nn.functional as F
from torch import nn

model, (train, valid) = nn.Linear(4, 1), torch.randn(2, 24, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
best = math.inf
# %% gradcheck
for epoch in range(10):
    torch.set_grad_enabled(True)
    optimizer.zero_grad()
    F.mse_loss(model(train), train[:, :1]).backward()
    optimizer.step()
    torch.set_grad_enabled(False)
    loss = F.mse_loss(model(valid), valid[:, :1])
    scheduler.step(loss)
    if loss < best:
        best, kept = float(loss), copy.deepcopy(model.state_dict())
torch.set_grad_enabled(True)
model.load_state_dict(kept)
# %% verify
assert best < 0.3
