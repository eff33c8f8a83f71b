# The three calls are in the order zero_grad, step, backward, so each gradient is cleared before any step sees it.
# expect: no-update
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(3, 6), nn.ELU(), nn.Linear(6, 1))
start = model[0].weight.detach().clone()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for x in torch.randn(6, 16, 3):
    loss = F.mse_loss(model(x), x.sum(1, keepdim=True))
    optimizer.zero_grad()  # BLAME
    optimizer.step()  # BUG
    loss.backward()  # BLAME
    # FIX optimizer.step()
# %% verify
assert not torch.equal(start, model[0].weight)
