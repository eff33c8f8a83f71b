# A checkpoint is loaded with assign=True after the optimizer was built, so the optimizer holds the old tensors.
# expect: not-optimized
# line: optional
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 1))
saved = copy.deepcopy(model.state_dict())
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
# %%
model.load_state_dict(copy.deepcopy(saved), assign=True)  # BUG
# FIX model.load_state_dict(copy.deepcopy(saved))
# %% gradcheck
for x in torch.randn(5, 16, 4):
    optimizer.zero_grad()
    F.huber_loss(model(x), x[:, :1]).backward()
    optimizer.step()
# %% verify
assert not torch.equal(saved["0.weight"], model[0].weight)
