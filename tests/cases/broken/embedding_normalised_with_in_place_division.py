# Embeddings are normalised with /=, which overwrites the input that norm() saved.
# expect: inplace-modified
# %%
import torch
import torch.nn.functional as F
from torch import nn

encoder = nn.Linear(6, 4)
optimizer = torch.optim.Adam(encoder.parameters(), lr=0.01)


def embed(x):
    vectors = encoder(x)
    vectors /= vectors.norm(dim=-1, keepdim=True)  # BUG
    # FIX vectors = vectors / vectors.norm(dim=-1, keepdim=True)
    return vectors


# %% gradcheck
for x in torch.randn(4, 10, 6):
    similarity = embed(x) @ embed(x + 0.1 * torch.randn_like(x)).T
    similarity *= 5
    optimizer.zero_grad()
    F.cross_entropy(similarity, torch.arange(10)).backward()
    optimizer.step()
# %% verify
assert encoder.weight.grad is not None
