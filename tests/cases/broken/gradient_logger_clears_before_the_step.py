# A helper records gradient norms and tidies up after itself, just before the optimizer would use them.
# expect: no-update
# needs: accelerate
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset
from accelerate import Accelerator

class GradMonitor:
    def __init__(self):
        self.norms = []

    def record(self, model):
        for p in model.parameters():
            self.norms.append(p.grad.norm().item())
            p.grad = None  # BUG

accelerator = Accelerator(cpu=True)
model = nn.Sequential(nn.Linear(5, 9), nn.GELU(), nn.Linear(9, 2))
optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
loader = DataLoader(TensorDataset(torch.randn(32, 5), torch.randint(2, (32,))), 8)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
monitor, w0 = GradMonitor(), model[0].weight.detach().clone()
# %% gradcheck
for x, y in loader:
    accelerator.backward(F.cross_entropy(model(x), y))
    monitor.record(model)  # BLAME
    optimizer.step()  # BLAME
    optimizer.zero_grad()
# %% verify
assert not torch.equal(w0, model[0].weight)
