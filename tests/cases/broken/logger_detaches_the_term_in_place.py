# After a logging helper was added, the contrastive projection stopped learning.
# expect: graph-cut
# names: projection.weight
# %%
import collections

import torch
import torch.nn.functional as F
from torch import nn

model = nn.ModuleDict(dict(trunk=nn.Linear(5, 8), head=nn.Linear(8, 3), projection=nn.Linear(8, 4)))
start = model.projection.weight.detach().clone()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
x, y = torch.randn(12, 5), torch.randint(3, (12,))
curves = collections.defaultdict(list)


def record(**values):
    for name, value in values.items():
        curves[name].append(value.detach_().cpu())  # BUG
        # FIX curves[name].append(value.detach().cpu())


# %% gradcheck
for step in range(5):
    first, second = (model.trunk(x + 0.1 * torch.randn_like(x)).tanh() for _ in range(2))
    a, b = F.normalize(model.projection(first)), F.normalize(model.projection(second))
    contrastive = F.cross_entropy(a @ b.T / 0.2, torch.arange(len(x)))
    record(contrastive=contrastive)  # BLAME
    loss = F.cross_entropy(model.head(first), y) + contrastive
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model.projection.weight)
