# Prices in the hundreds of thousands and a summed loss give huge gradients, which Adam handles well.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

rooms = torch.rand(200, 1) * 4 + 1
prices = 80_000 * rooms + 50_000
model = nn.Linear(1, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=3_000)
losses = []
# %% gradcheck
for step in range(30):
    loss = F.mse_loss(model(rooms), prices, reduction="sum")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < 0.05 * losses[0]
