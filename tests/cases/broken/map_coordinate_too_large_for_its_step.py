# A beacon's position is fitted in projected map metres. In float32 each step is smaller than the spacing of the numbers.
# expect: no-update
# names: position
# %%
import torch
from torch import nn

site = torch.tensor([4_500_000.0, 5_400_000.0], dtype=torch.float64)
stations = site + 100 * torch.randn(8, 2, dtype=torch.float64)
ranges = (stations - site).norm(dim=1)
position = nn.Parameter((site + 20).float())  # BUG
# FIX position = nn.Parameter(site + 20)
start = position.detach().clone()
optimizer = torch.optim.Adam([position], lr=0.1)  # BLAME
# %% gradcheck
for step in range(10):
    optimizer.zero_grad()
    loss = ((stations - position).norm(dim=1) - ranges).square().mean()
    loss.backward()
    optimizer.step()  # BLAME
# %% verify
assert not torch.equal(start, position)
