# A training cell is run again with a schedule that has already decayed to zero.
# expect: no-update
# line: optional
# needs: transformers
# %%
import torch
import torch.nn.functional as F
from torch import nn
from transformers import get_linear_schedule_with_warmup

model, x = nn.Linear(4, 2), torch.randn(16, 4)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
schedule = get_linear_schedule_with_warmup(optimizer, 1, 8)


def train():
    for step in range(8):
        optimizer.zero_grad()
        F.mse_loss(model(x), x[:, :2]).backward()
        optimizer.step()  # BLAME
        schedule.step()


train()
start = model.weight.detach().clone()
# %% gradcheck
# FIX schedule = get_linear_schedule_with_warmup(optimizer, 1, 8)
train()
# %% verify
assert not torch.equal(start, model.weight)
