# Lightning Fabric in mixed bfloat16. Gradients are summed over a growing number of batches, and a remainder carries into the next epoch.
# expect: healthy
# needs: lightning
# %%
import torch
from lightning.fabric import Fabric
from torch import nn

fabric = Fabric(accelerator="cpu", devices=1, precision="bf16-mixed")
net = nn.Sequential(nn.Linear(5, 16), nn.GELU(), nn.Linear(16, 1))
model, optimizer = fabric.setup(net, torch.optim.AdamW(net.parameters(), lr=3e-2))
X = torch.randn(176, 5)
y = X[:, :1] - 0.5 * X[:, 1:2]
# %% gradcheck
pending = updates = 0
for window in (1, 1, 2, 2, 4, 4, 8, 8):
    for xb, yb in zip(X.split(16), y.split(16)):
        fabric.backward(nn.functional.mse_loss(model(xb), yb) / window)
        pending += 1
        if pending >= window:
            fabric.clip_gradients(model, optimizer, max_norm=1.0)
            optimizer.step()
            optimizer.zero_grad()
            pending, updates = 0, updates + 1
# %% verify
assert updates == 41
assert nn.functional.mse_loss(model(X), y) < 0.05 * y.var()
