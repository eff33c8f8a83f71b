# Stage two unfreezes the backbone, but the optimizer was built from the parameters that were trainable in stage one.
# expect: not-optimized
# names: 0.weight
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(6, 10), nn.ReLU(), nn.Linear(10, 2))
model[0].requires_grad_(False)
optimizer = torch.optim.Adam(filter(lambda p: p.requires_grad, model.parameters()), lr=0.01)  # BLAME
x, y = torch.randn(32, 6), torch.randint(2, (32,))
start = model[0].weight.clone()
# %% gradcheck
for epoch in range(10):
    if epoch == 3:
        model[0].requires_grad_(True)  # BLAME
        # FIX optimizer.add_param_group({"params": model[0].parameters(), "lr": 1e-3})
    model.zero_grad()
    F.cross_entropy(model(x), y).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model[0].weight)
