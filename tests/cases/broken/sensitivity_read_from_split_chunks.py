# The whole table requires gradients and is then split into batches. Each batch's .grad is None.
# expect: non-leaf
# %%
import torch
from torch import nn

model = nn.Sequential(nn.Linear(5, 8), nn.Softplus(), nn.Linear(8, 1)).eval().requires_grad_(False)
table = torch.randn(24, 5)
sensitivities = []
# %% gradcheck
table.requires_grad_()  # BUG
for rows in table.split(8):  # BUG
# FIX for rows in table.split(8):
    # FIX rows = rows.clone().requires_grad_()
    model(rows).sum().backward()
    sensitivities.append(rows.grad)  # BLAME
ranking = torch.cat(sensitivities).abs().mean(0).argsort(descending=True)
# %% verify
assert len(ranking) == 5
