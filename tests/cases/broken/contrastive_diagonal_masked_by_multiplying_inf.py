# Self-similarities are removed by multiplying an identity matrix with infinity, and 0 * inf is NaN.
# expect: nonfinite-gradient
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

def nt_xent(a, b, tau=0.5):
    z = F.normalize(torch.cat([a, b]), dim=1)
    sim = z @ z.T / tau
    sim = sim - torch.eye(len(z)) * float("inf")  # BUG
    # FIX sim = sim.masked_fill(torch.eye(len(z), dtype=torch.bool), float("-inf"))
    return F.cross_entropy(sim, torch.arange(len(z)).roll(len(a)))

enc = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 6))
opt = torch.optim.SGD(enc.parameters(), 0.05)
x = torch.randn(8, 10)
# %% gradcheck
for _ in range(2):
    loss = nt_xent(enc(x + 0.1 * torch.randn_like(x)), enc(x + 0.1 * torch.randn_like(x)))
    opt.zero_grad()
    loss.backward()
    opt.step()
# %% verify
assert all(p.isfinite().all() for p in enc.parameters())
