# The layers to tune are picked by name from the state dict, whose tensors are not the parameters.
# expect: not-optimized
# needs: accelerate
# %%
import torch
from accelerate import Accelerator
from torch import nn

accelerator = Accelerator(cpu=True)
model = accelerator.prepare(nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3)))
start = model[2].weight.detach().clone()
x, y = torch.randn(20, 5), torch.randint(3, (20,))
# %% gradcheck
named = model.state_dict()  # BUG
# FIX named = dict(model.named_parameters())
groups = [{"params": [p], "lr": 0.1 if name.startswith("2.") else 0.01} for name, p in named.items()]  # BLAME
optimizer = accelerator.prepare(torch.optim.SGD(groups))  # BLAME
for step in range(5):
    model.zero_grad()
    accelerator.backward(nn.functional.cross_entropy(model(x), y))
    optimizer.step()
# %% verify
assert not torch.equal(start, model[2].weight)
