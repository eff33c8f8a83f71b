# Padded positions are zeroed in place after the softmax, whose backward needs its output.
# expect: inplace-modified
# %%
import torch
import torch.nn.functional as F
from torch import nn

score, head = nn.Linear(6, 1, bias=False), nn.Linear(6, 2)
optimizer = torch.optim.Adam([*score.parameters(), *head.parameters()])
padding = torch.arange(5) >= torch.randint(2, 6, (8, 1))
# %% gradcheck
for tokens in torch.randn(3, 8, 5, 6):
    weights = score(tokens).squeeze(-1).softmax(-1)
    weights.masked_fill_(padding, 0.0)  # BUG
    # FIX weights = weights.masked_fill(padding, 0.0)
    logits = head((weights[..., None] * tokens).sum(1))
    logits += 0.1
    optimizer.zero_grad()
    F.cross_entropy(logits, torch.arange(8) % 2).backward()
    optimizer.step()
# %% verify
assert score.weight.grad is not None
