# A latent code is made with requires_grad and then cast. The optimizer refuses it as a non-leaf.
# expect: non-leaf
# %%
import torch
import torch.nn.functional as F
from torch import nn

decoder = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 6)).double().requires_grad_(False)
target = torch.randn(1, 6, dtype=torch.float64)
# %% gradcheck
latent = torch.zeros(1, 3, requires_grad=True).double()  # BUG
# FIX latent = torch.zeros(1, 3, dtype=torch.float64, requires_grad=True)
optimizer = torch.optim.Adam([latent], lr=0.1)
for step in range(5):
    optimizer.zero_grad()
    F.mse_loss(decoder(latent), target).backward()
    optimizer.step()
# %% verify
assert latent.abs().sum() > 0
