# An embedding with max_norm renormalises its weight in place, after the weight was already used for scores.
# expect: inplace-modified
# %%
import torch
import torch.nn.functional as F
from torch import nn

items, project = nn.Embedding(8, 4, max_norm=1.0), nn.Linear(4, 4)
optimizer = torch.optim.SGD([*items.parameters(), *project.parameters()], lr=0.1)
# %% gradcheck
for ids in torch.randint(8, (4, 6)):
    catalogue = project(items.weight)  # BUG
    # FIX catalogue = project(items.weight.clone())
    queries = items(ids)  # BLAME
    optimizer.zero_grad()
    F.cross_entropy(queries @ catalogue.T, (ids + 1) % 8).backward()
    optimizer.step()
# %% verify
assert project.weight.grad is not None
