# Under accelerate's accumulate(), zero_grad comes between backward and step, so each real step sees nothing.
# expect: no-update
# needs: accelerate
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = nn.Linear(4, 1)
start = model.weight.detach().clone()
loader = DataLoader(TensorDataset(torch.randn(48, 4), torch.randn(48, 1)), batch_size=6)
model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1), loader)
# %% gradcheck
for x, y in loader:
    with accelerator.accumulate(model):
        accelerator.backward(F.mse_loss(model(x), y))
        optimizer.zero_grad()  # BUG
        optimizer.step()  # BLAME
        # FIX optimizer.zero_grad(set_to_none=True)
# %% verify
assert not torch.equal(start, model.weight)
