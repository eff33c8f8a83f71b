# A model is laid out on the meta device and given memory after its optimizer was made. The loss never falls.
# expect: not-optimized
# %%
import torch
from torch import nn

with torch.device("meta"):
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1))
x, y = torch.randn(20, 5), torch.randn(20, 1)
losses = []
# %% gradcheck
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)  # BUG
model.to_empty(device="cpu")  # BLAME
for layer in (model[0], model[2]):
    layer.reset_parameters()
# FIX optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(5):
    model.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
