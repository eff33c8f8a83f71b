# log(1 + exp(x)) overflows for large scores, and the gradient becomes NaN.
# expect: nonfinite-gradient
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(3, 1)
x = 300 * torch.randn(32, 3)
signs = x[:, :1].sign()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for step in range(4):
    margins = signs * model(x)
    loss = torch.log(1 + torch.exp(-margins)).mean()  # BUG
    # FIX loss = F.softplus(-margins).mean()
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
# %% verify
assert model.weight.isfinite().all()
