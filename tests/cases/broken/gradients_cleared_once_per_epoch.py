# zero_grad sits in the epoch loop while step sits in the batch loop.
# expect: stale-gradient
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, batches = nn.Linear(4, 2), torch.randn(6, 12, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
carried = []
# %% gradcheck
for epoch in range(3):
    optimizer.zero_grad()  # BUG
    for x in batches:
        # FIX optimizer.zero_grad()
        carried.append(model.weight.grad is not None)
        F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()  # BLAME
        optimizer.step()  # BLAME
# %% verify
assert not any(carried)
