# Attention runs over the first axis on purpose: the rows are the points of one set, with one label for the set.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

embed, attention, head = nn.Linear(2, 8), nn.MultiheadAttention(8, 2), nn.Linear(8, 1)
optimizer = torch.optim.Adam(nn.ModuleList([embed, attention, head]).parameters(), lr=0.01)
# %% gradcheck
for points in torch.randn(8, 10, 2):
    tokens = embed(points).unsqueeze(1)
    mixed, _ = attention(tokens, tokens, tokens)
    optimizer.zero_grad()
    F.mse_loss(head(mixed.mean(0)), points.std().view(1, 1)).backward()
    optimizer.step()
# %% verify
assert attention.in_proj_weight.grad.any()
