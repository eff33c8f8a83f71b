# The EMA model is only another name for the student, so freezing it in an earlier cell freezes the student.
# expect: frozen
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

student = nn.Sequential(nn.Linear(4, 8), nn.SiLU(), nn.Linear(8, 4))
optimizer = torch.optim.Adam(student.parameters(), lr=0.01)
# %%
ema = student  # BUG
# FIX ema = copy.deepcopy(student)
ema.requires_grad_(False)  # BLAME
# %% gradcheck
for x in torch.randn(5, 16, 4):
    noise = torch.randn_like(x)
    optimizer.zero_grad()
    F.mse_loss(student(x + noise), noise).backward()
    optimizer.step()
    for slow, fast in zip(ema.parameters(), student.parameters()):
        slow.data.lerp_(fast.data, 0.1)
# %% verify
assert student[0].weight.grad is not None
