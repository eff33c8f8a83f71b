# A torchmetrics object is used as the loss through update and compute; update records no gradients.
# expect: grad-disabled graph-cut
# needs: torchmetrics
# %%
import torch
from torch import nn
from torchmetrics import MeanSquaredError

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
start = model[0].weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(4)]
metric = MeanSquaredError()
# %% gradcheck
for x, y in batches:
    optimizer.zero_grad()
    metric.reset()
    prediction = model(x)
    metric.update(prediction, y)  # BUG
    loss = metric.compute()  # BUG
    # FIX loss = nn.functional.mse_loss(prediction, y)
    # FIX metric.update(prediction.detach(), y)
    loss.backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model[0].weight)
