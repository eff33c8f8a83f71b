# GradScaler.update gets a fixed, far too large scale, so every float16 backward overflows and every step is skipped.
# expect: no-update nonfinite-gradient
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(4, 1)
start = model.weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)  # BUG
# FIX scaler = torch.amp.GradScaler("cpu", init_scale=2.0**8)
# %% gradcheck
for x in torch.randn(40, 8, 4):
    optimizer.zero_grad()
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.mse_loss(model(x), x[:, :1] + 2)
    scaler.scale(loss).backward()
    scaler.step(optimizer)  # BLAME
    scaler.update(2.0**24)  # BUG
    # FIX scaler.update()
# %% verify
assert not torch.equal(start, model.weight)
