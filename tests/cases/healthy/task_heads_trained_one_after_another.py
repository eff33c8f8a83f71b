# Continual learning with one head per task. Each head is idle, with no gradient, for most of the run.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

body, heads = nn.Linear(5, 8), nn.ModuleList(nn.Linear(8, 2) for _ in range(3))
optimizer = torch.optim.Adam([*body.parameters(), *heads.parameters()], lr=0.02)
# %% gradcheck
for task, head in enumerate(heads):
    for x in torch.randn(12, 16, 5):
        optimizer.zero_grad()
        F.cross_entropy(head(body(x).relu()), (x[:, task] > 0).long()).backward()
        optimizer.step()
# %% verify
assert all(head.weight in optimizer.state for head in heads)
