# The generator steps on an adversarial and an L1 term. The critic then learns from a pool of detached earlier fakes.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

G, D = nn.Linear(3, 3), nn.Sequential(nn.Linear(6, 12), nn.LeakyReLU(0.2), nn.Linear(12, 1))
g_opt, d_opt = (torch.optim.Adam(m.parameters(), lr=0.03, betas=(0.5, 0.999)) for m in (G, D))
pool, losses = [], []
# %% gradcheck
for _ in range(35):
    a = torch.randn(16, 3)
    b = a.flip(1)
    fake = G(a)
    pair = torch.cat([a, fake], 1)
    D.requires_grad_(False)
    g_opt.zero_grad()
    l1 = F.l1_loss(fake, b)
    ((D(pair) - 1).square().mean() + 10 * l1).backward()
    g_opt.step()
    pool = pool[-4:] + [pair.detach()]
    D.requires_grad_(True)
    d_opt.zero_grad()
    old = pool[torch.randint(len(pool), ()).item()]
    (D(old).square().mean() + (D(torch.cat([a, b], 1)) - 1).square().mean()).backward()
    d_opt.step()
    losses.append(l1.item())
# %% verify
assert losses[-1] < 0.4 * losses[0]
