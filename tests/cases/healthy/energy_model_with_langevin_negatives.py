# An energy model is frozen while it samples negatives by input gradients, and unfrozen for its own update.
# expect: healthy
# %%
import torch
from torch import nn

energy = nn.Sequential(nn.Linear(2, 12), nn.SiLU(), nn.Linear(12, 1))
optimizer = torch.optim.Adam(energy.parameters(), lr=0.01)


def sample(x):
    energy.requires_grad_(False)
    for _ in range(4):
        x = x.detach().requires_grad_()
        energy(x).sum().backward()
        x = x - 0.1 * x.grad + 0.05 * torch.randn_like(x)
    energy.requires_grad_(True)
    return x.detach()


# %% gradcheck
for data in 0.2 * torch.randn(6, 16, 2) + 1:
    fake = sample(torch.randn(16, 2))
    low, high = energy(data), energy(fake)
    optimizer.zero_grad()
    (low - high + 0.1 * (low**2 + high**2)).mean().backward()
    optimizer.step()
# %% verify
assert low.mean() < high.mean()
