# Only the scheduler is stepped. The rate follows its curve while the weights stay put.
# expect: no-update not-optimized
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(5, 3)
start = model.weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
# %% gradcheck
for x in torch.randn(8, 16, 5):
    optimizer.zero_grad()
    F.cross_entropy(model(x), x[:, :3].argmax(1)).backward()  # BLAME
    # FIX optimizer.step()
    scheduler.step()  # BLAME
# %% verify
assert not torch.equal(start, model.weight)
