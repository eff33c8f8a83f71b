# First-order MAML trains a copy, then gives the copy's query gradients to the original.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

meta = nn.Linear(3, 1)
outer = torch.optim.Adam(meta.parameters(), lr=0.1)
# %% gradcheck
for task in torch.ones(10, 3, 1) + 0.1 * torch.randn(10, 3, 1):
    learner, (support, query) = copy.deepcopy(meta), torch.randn(2, 12, 3)
    inner = torch.optim.SGD(learner.parameters(), lr=0.05)
    inner.zero_grad()
    F.mse_loss(learner(support), support @ task).backward()
    inner.step()
    inner.zero_grad()
    F.mse_loss(learner(query), query @ task).backward()
    for original, adapted in zip(meta.parameters(), learner.parameters()):
        original.grad = adapted.grad.clone()
    outer.step()
# %% verify
assert meta.weight.mean() > 0.3
