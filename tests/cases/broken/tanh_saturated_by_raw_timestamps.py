# Raw timestamps drive every tanh unit to exactly 1 or -1, and the first layer's gradient is zero.
# expect: zero-gradient vanishing-gradient
# names: embed.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.ModuleDict({"embed": nn.Linear(1, 8), "out": nn.Linear(8, 1)})
stamps = 1.7e9 + 3600 * torch.arange(32.0)[:, None]
demand = torch.sin(torch.arange(32.0) / 6)[:, None]
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
inputs = stamps  # BUG
# FIX inputs = (stamps - stamps.mean()) / stamps.std()
# %% gradcheck
for step in range(8):
    hidden = torch.tanh(model.embed(inputs))  # BLAME
    optimizer.zero_grad()
    F.mse_loss(model.out(hidden), demand).backward()
    optimizer.step()
# %% verify
assert model.embed.weight.grad.any()
