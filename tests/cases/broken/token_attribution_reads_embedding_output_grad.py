# Gradient-times-input attribution reads .grad of the embedding's output, which is not a leaf.
# expect: non-leaf
# %%
import torch
from torch import nn

embedding, head = nn.Embedding(10, 6), nn.Sequential(nn.Tanh(), nn.Linear(6, 2))
tokens = torch.tensor([3, 1, 4, 1, 5])
# %% gradcheck
vectors = embedding(tokens)  # BLAME
vectors.requires_grad_(True)  # BUG
# FIX vectors.retain_grad()
head(vectors.mean(0))[1].backward()
relevance = (vectors.grad * vectors).sum(1)  # BLAME
# %% verify
assert relevance.shape == (5,)
