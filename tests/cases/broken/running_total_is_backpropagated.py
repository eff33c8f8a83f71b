# The loss accumulator is set up outside the batch loop, so the second backward walks into the first batch's graph.
# expect: graph-reused
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
# %% gradcheck
loss = 0  # BUG
for batch in torch.randn(4, 3, 8, 4):
    # FIX loss = 0.0
    for view in batch:
        loss = loss + F.mse_loss(model(view), view)  # BLAME
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    last = loss.item()
# %% verify
assert last > 0
