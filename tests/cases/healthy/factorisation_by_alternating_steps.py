# Users and items take turns: each backward fills both tables, one optimizer steps, and both are cleared.
# expect: healthy
# %%
import torch
from torch import nn

ratings = torch.randn(10, 2) @ torch.randn(2, 8)
users, items = nn.Embedding(10, 3), nn.Embedding(8, 3)
opts = [torch.optim.SGD(table.parameters(), lr=0.02) for table in (users, items)]
losses = []
# %% gradcheck
for phase in range(6):
    for _ in range(8):
        loss = (users(torch.arange(10)) @ items(torch.arange(8)).T - ratings).square().sum()
        loss.backward()
        opts[phase % 2].step()
        users.zero_grad()
        items.zero_grad()
        losses.append(loss.item())
# %% verify
assert losses[-1] < 0.1 * losses[0] and losses[15] < losses[8]
