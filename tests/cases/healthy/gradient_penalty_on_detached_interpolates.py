# One critic step with a gradient penalty. The last bias cancels between the real and fake scores, as it always does for this loss.
# expect: healthy
# %%
import torch
from torch import nn

G = nn.Linear(2, 2)
D = nn.Sequential(nn.Linear(2, 12), nn.LeakyReLU(0.2), nn.Linear(12, 1))
opt = torch.optim.Adam(D.parameters(), lr=1e-3, betas=(0.0, 0.9))
real = 2 + torch.randn(32, 2)
before = D[0].weight.detach().clone()
# %% gradcheck
fake = G(torch.randn(32, 2)).detach()
mixed = torch.lerp(real, fake, torch.rand(32, 1)).requires_grad_(True)
score = D(mixed)
(slope,) = torch.autograd.grad(score, mixed, torch.ones_like(score), create_graph=True)
penalty = (slope.norm(2, dim=1) - 1).square().mean()
opt.zero_grad()
(D(fake).mean() - D(real).mean() + 10 * penalty).backward()
opt.step()
# %% verify
assert penalty.requires_grad and (D[0].weight != before).all() and G.weight.grad is None
