# On half of the steps a diffusion model is also fed its own first guess, made under no_grad.
# expect: healthy
# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

net = nn.Sequential(nn.Linear(5, 16), nn.SiLU(), nn.Linear(16, 2))
alphas = torch.from_numpy(np.cumprod(1 - np.linspace(0.01, 0.3, 10))).float()
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
# %% gradcheck
for step, clean in enumerate(torch.randn(10, 24, 2).sign()):
    level = alphas[torch.randint(10, (24, 1))]
    noisy = level.sqrt() * clean + (1 - level).sqrt() * torch.randn_like(clean)
    guess = torch.zeros_like(clean)
    if step % 2:
        with torch.no_grad():
            guess = net(torch.cat([noisy, guess, level], 1))
    optimizer.zero_grad()
    F.mse_loss(net(torch.cat([noisy, guess, level], 1)), clean).backward()
    optimizer.step()
# %% verify
assert all(p.grad.any() for p in net.parameters())
