# Only two new rows of an embedding should learn, so a hook zeroes the rest of its gradient. The reader is frozen.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

embedding, reader = nn.Embedding(20, 6), nn.Linear(6, 2).requires_grad_(False)
start = embedding.weight.detach().clone()
embedding.weight.register_hook(lambda grad: grad * (torch.arange(20) >= 18)[:, None])
optimizer = torch.optim.Adam(embedding.parameters(), lr=0.05)
labels = torch.arange(8) % 2
# %% gradcheck
for context in torch.randint(18, (8, 8, 3)):
    tokens = torch.cat([context, 18 + labels[:, None]], 1)
    optimizer.zero_grad()
    F.cross_entropy(reader(embedding(tokens).mean(1)), labels).backward()
    optimizer.step()
# %% verify
assert (start != embedding.weight).any(1).tolist() == [False] * 18 + [True] * 2
