# The modulo binds tighter than the plus, so the branch with the step is never taken.
# expect: no-update not-optimized
# %%
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
start = model[0].weight.detach().clone()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
batches = [(torch.randn(4, 4), torch.randint(2, (4,))) for _ in range(12)]
accumulate = 3
# %% gradcheck
for i, (x, y) in enumerate(batches):
    loss = nn.functional.cross_entropy(model(x), y) / accumulate
    loss.backward()  # BLAME
    if i + 1 % accumulate == 0:  # BUG
    # FIX if (i + 1) % accumulate == 0:
        optimizer.step()  # BLAME
        optimizer.zero_grad()
# %% verify
assert not torch.equal(start, model[0].weight)
