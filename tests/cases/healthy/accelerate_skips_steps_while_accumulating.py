# Under accumulate(), step and zero_grad are called on every batch but act only on every third.
# expect: healthy
# needs: accelerate
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3, mixed_precision="bf16")
model, X = nn.Linear(4, 2), torch.randn(72, 4)
before = F.mse_loss(model(X), X[:, :2]).item()
loader = DataLoader(TensorDataset(X, X[:, :2]), batch_size=6)
model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.2), loader)
# %% gradcheck
for x, y in loader:
    with accelerator.accumulate(model):
        accelerator.backward(F.mse_loss(model(x), y))
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
# %% verify
assert F.mse_loss(model(X), X[:, :2]) < before
