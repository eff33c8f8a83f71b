# The last batch holds one row, whose unbiased variance is NaN. Training is fine until the end of the first epoch.
# expect: nonfinite-gradient
# %%
import torch
from torch import nn
from torch.utils.data import DataLoader

encoder = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 4))
optimizer = torch.optim.Adam(encoder.parameters(), lr=1e-2)
data = torch.randn(33, 5)
loader = DataLoader(data, batch_size=8)  # BUG
# FIX loader = DataLoader(data, batch_size=8, drop_last=True)
# %% gradcheck
for epoch in range(2):
    for x in loader:
        a, b = encoder(x), encoder(x + 0.1 * torch.randn_like(x))
        spread = (a.var(dim=0) + 1e-4).sqrt()  # BLAME
        loss = (a - b).square().mean() + (1 - spread).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
# %% verify
assert all(p.isfinite().all() for p in encoder.parameters())
