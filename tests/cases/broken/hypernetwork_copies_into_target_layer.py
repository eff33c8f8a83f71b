# A hypernetwork's output is installed with vector_to_parameters, which writes to .data.
# expect: graph-cut
# names: hyper.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import vector_to_parameters

model = nn.ModuleDict({"hyper": nn.Linear(2, 8), "out": nn.Linear(2, 1)})
target = nn.Linear(3, 2).requires_grad_(False)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for task in torch.randn(6, 2):
    x, flat = torch.randn(16, 3), model.hyper(task)
    vector_to_parameters(flat, target.parameters())  # BUG
    hidden = target(x)  # BUG
    # FIX hidden = F.linear(x, flat[:6].view(2, 3), flat[6:])
    optimizer.zero_grad()
    F.mse_loss(model.out(hidden.tanh())[:, 0], x[:, :2] @ task).backward()
    optimizer.step()
# %% verify
assert model.hyper.weight.grad is not None
