# A clipping limit of 0 was meant as "off", but it scales every gradient to zero before the step.
# expect: no-update zero-gradient
# %%
import math

import torch
import torch.nn.functional as F
from torch import nn

settings = {"rate": 0.1, "clip": 0.0}
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
start = model[0].weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=settings["rate"])
# %% gradcheck
for x in torch.randn(6, 16, 4):
    optimizer.zero_grad()
    F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), settings["clip"])  # BUG
    # FIX nn.utils.clip_grad_norm_(model.parameters(), settings["clip"] or math.inf)
    optimizer.step()  # BLAME
# %% verify
assert not torch.equal(start, model[0].weight)
