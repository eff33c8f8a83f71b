# One sequence is all padding, so its softmax runs over nothing but -inf.
# expect: nonfinite-gradient
# %%
import math

import torch
import torch.nn.functional as F
from torch import nn

query, head = nn.Linear(4, 1, bias=False), nn.Linear(4, 2)
optimizer = torch.optim.Adam([*query.parameters(), *head.parameters()], lr=0.01)
# %% gradcheck
for step, tokens in enumerate(torch.randn(6, 4, 5, 4)):
    lengths = torch.tensor([5, 3, 0 if step == 3 else 2, 4])
    padded = torch.arange(5) >= lengths[:, None]
    scores = query(tokens).squeeze(-1) + torch.where(padded, -math.inf, 0.0)  # BUG
    # FIX scores = query(tokens).squeeze(-1).masked_fill(padded, -1e9)
    weights = scores.softmax(1)  # BLAME
    optimizer.zero_grad()
    F.cross_entropy(head((weights[..., None] * tokens).sum(1)), torch.arange(4) % 2).backward()
    optimizer.step()
# %% verify
assert query.weight.isfinite().all()
