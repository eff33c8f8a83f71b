# Gradient caching: embed under no_grad, differentiate the loss for the embeddings, then replay chunk by chunk.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

encoder, x = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 4)), torch.randn(12, 5)
views = torch.cat([x, x + 0.1 * torch.randn_like(x)]).split(6)
optimizer = torch.optim.Adam(encoder.parameters(), lr=0.02)
losses = []
# %% gradcheck
for step in range(6):
    with torch.no_grad():
        cached = torch.cat([encoder(chunk) for chunk in views])
    cached.requires_grad_()
    loss = F.cross_entropy(cached[:12] @ cached[12:].T, torch.arange(12))
    loss.backward()
    optimizer.zero_grad()
    for chunk, slope in zip(views, cached.grad.split(6)):
        (encoder(chunk) * slope).sum().backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
