# Accelerate saves its state, trains on, rolls back and repeats the epoch. The weights end where the first attempt ended.
# expect: healthy
# needs: accelerate
# %%
import tempfile

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

X = torch.randn(96, 4)
y = X @ torch.randn(4, 1)
net = nn.Sequential(nn.Linear(4, 16), nn.SiLU(), nn.Dropout(0.05), nn.Linear(16, 1))
adam = torch.optim.Adam(net.parameters(), lr=3e-2)
accelerator = Accelerator(cpu=True)
model, optimizer, loader, scheduler = accelerator.prepare(
    net, adam, DataLoader(TensorDataset(X, y), batch_size=8), torch.optim.lr_scheduler.StepLR(adam, 12, 0.7)
)


def epoch():
    for xb, yb in loader:
        accelerator.backward(nn.functional.mse_loss(model(xb), yb))
        accelerator.clip_grad_value_(model.parameters(), 0.5)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return nn.utils.parameters_to_vector(model.parameters()).detach()


# %% gradcheck
with tempfile.TemporaryDirectory() as folder:
    epoch()
    accelerator.save_state(folder)
    straight = epoch()
    accelerator.load_state(folder)
    resumed = epoch()
# %% verify
assert torch.equal(straight, resumed)
assert nn.functional.mse_loss(model.eval()(X), y) < 0.15 * y.var()
