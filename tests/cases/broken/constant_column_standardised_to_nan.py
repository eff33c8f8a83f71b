# One sensor is constant, so standardising divides 0 by 0. The loss is NaN from the first batch.
# expect: nonfinite-gradient
# line: optional
# %%
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

table = np.random.rand(50, 5).astype("float32")
table[:, 2] = 1.0
target = torch.tensor(table[:, :1] * 3)
model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.SGD(model.parameters(), 0.05)
# %% gradcheck
X = torch.from_numpy(table)
X = (X - X.mean(0)) / X.std(0)  # BUG
# FIX X = (X - X.mean(0)) / X.std(0).clamp(min=1e-6)
for epoch in range(10):
    pred = model(X)  # BLAME
    loss = F.mse_loss(pred, target)
    opt.zero_grad()
    loss.backward()
    opt.step()
# %% verify
assert loss.isfinite()
