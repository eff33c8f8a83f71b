# Everything but "classifier" is frozen, yet this model calls its last layer "fc".
# expect: frozen
# %%
import collections

import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(collections.OrderedDict(body=nn.Linear(6, 8), act=nn.ReLU(), fc=nn.Linear(8, 3)))
x, y = torch.randn(20, 6), torch.randint(3, (20,))
# %% gradcheck
for name, p in model.named_parameters():
    p.requires_grad_(name.startswith("classifier"))  # BUG
    # FIX p.requires_grad_(name.startswith("fc"))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(4):
    logits = model(x)
    accuracy = (logits.argmax(1) == y).float().mean().item()
    optimizer.zero_grad()
    F.cross_entropy(logits, y).backward()
    optimizer.step()
# %% verify
assert model.fc.weight.grad is not None
