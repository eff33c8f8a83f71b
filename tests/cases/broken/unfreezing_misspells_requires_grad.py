# The last block is unfrozen with a misspelt attribute, which a tensor accepts without complaint.
# expect: frozen
# names: last.weight
# %%
from collections import OrderedDict

import torch
from torch import nn

model = nn.Sequential(OrderedDict(stem=nn.Linear(6, 8), a=nn.GELU(), last=nn.Linear(8, 8), b=nn.GELU()))
for p in model.parameters():
    p.requires_grad = False  # BLAME
model.add_module("head", nn.Linear(8, 2))
start = model.last.weight.detach().clone()
x, y = torch.randn(24, 6), torch.randint(2, (24,))
# %% gradcheck
for p in model.last.parameters():
    p.require_grad = True  # BUG
    # FIX p.requires_grad = True
optimizer = torch.optim.SGD([{"params": model.last.parameters(), "lr": 0.01}, {"params": model.head.parameters()}], lr=0.1)
for step in range(5):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model.last.weight)
