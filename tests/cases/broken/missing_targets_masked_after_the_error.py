# Missing targets are NaN and are dropped with nanmean. The loss is finite, but its gradient is not.
# expect: nonfinite-gradient
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, x, y = nn.Linear(4, 3), torch.randn(20, 4), torch.randn(20, 3)
y[::4, 1] = float("nan")  # BLAME
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for step in range(3):
    loss = ((model(x) - y) ** 2).nanmean()  # BUG
    # FIX loss = F.mse_loss(model(x)[~y.isnan()], y[~y.isnan()])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
# %% verify
assert model.weight.isfinite().all()
