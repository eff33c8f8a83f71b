# Hard negatives are mined from a NumPy distance matrix, and the margin is scaled by its median.
# expect: healthy
# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

encoder, x = nn.Linear(6, 3, bias=False), torch.randn(16, 6)
labels = np.arange(16) % 4
optimizer = torch.optim.Adam(encoder.parameters(), lr=0.02)
# %% gradcheck
for step in range(8):
    vectors = F.normalize(encoder(x))
    distances = torch.cdist(vectors, vectors).detach().cpu().numpy()
    negatives = np.where(labels[:, None] == labels, np.inf, distances).argmin(1)
    loss = F.triplet_margin_loss(vectors, vectors.roll(4, 0), vectors[negatives], margin=0.2 * np.median(distances))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert encoder.weight.grad.any()
