# A GAN freezes each player in turn. The R1 penalty is a plain zero except on every fourth step.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

G, D = nn.Linear(2, 4), nn.Sequential(nn.Linear(4, 8), nn.Softplus(), nn.Linear(8, 1))
opt_g, opt_d = torch.optim.Adam(G.parameters(), lr=0.01), torch.optim.Adam(D.parameters(), lr=0.01)
# %% gradcheck
for step in range(9):
    G.requires_grad_(False), D.requires_grad_(True)
    real = (torch.randn(16, 4) + 1).requires_grad_(step % 4 == 0)
    score, r1 = D(real), torch.tensor(0.0)
    if real.requires_grad:
        r1 = torch.autograd.grad(score.sum(), real, create_graph=True)[0].square().sum(1).mean()
    opt_d.zero_grad()
    (F.softplus(-score).mean() + F.softplus(D(G(torch.randn(16, 2)))).mean() + 2 * r1).backward()
    opt_d.step()
    G.requires_grad_(True), D.requires_grad_(False)
    opt_g.zero_grad()
    F.softplus(-D(G(torch.randn(16, 2)))).mean().backward()
    opt_g.step()
# %% verify
assert r1.requires_grad and all(p.grad.any() for p in [*G.parameters(), *D.parameters()])
