# A VAE's KL weight is a Python float steered by the KL's own logged value. The term itself stays a tensor.
# expect: healthy
# %%
import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal, kl_divergence

X = torch.randn(64, 2) @ torch.randn(2, 6)
enc, dec = nn.Linear(6, 4), nn.Linear(2, 6)
opt = torch.optim.Adam([*enc.parameters(), *dec.parameters()], lr=0.03)
losses = []
# %% gradcheck
for _ in range(50):
    mu, raw = enc(X).chunk(2, 1)
    q = Normal(mu, F.softplus(raw) + 1e-4)
    kl = kl_divergence(q, Normal(0.0, 1.0)).sum(1).mean()
    beta = 1 / (1 + math.exp(3.0 - kl.item()))
    recon = (dec(q.rsample()) - X).square().sum(1).mean()
    loss = recon + beta * kl
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(recon.item())
# %% verify
assert losses[-1] < 0.5 * losses[0] and kl.requires_grad and 0 < beta < 1
