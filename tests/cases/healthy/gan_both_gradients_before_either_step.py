# Both GAN losses come from one forward pass. Each backward is limited to its own network, and the steps come last.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

G = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
D = nn.Sequential(nn.Linear(1, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
g_opt, d_opt = (torch.optim.Adam(m.parameters(), lr=0.01) for m in (G, D))
noise = torch.randn(200, 2)
start = G(noise).mean().item()
# %% gradcheck
for _ in range(35):
    fake_score = D(G(torch.randn(32, 2)))
    d_loss = F.softplus(fake_score).mean() + F.softplus(-D(3 + torch.randn(32, 1))).mean()
    g_loss = F.softplus(-fake_score).mean()
    G.zero_grad()
    D.zero_grad()
    d_loss.backward(inputs=list(D.parameters()), retain_graph=True)
    g_loss.backward(inputs=list(G.parameters()))
    d_opt.step()
    g_opt.step()
# %% verify
assert abs(G(noise).mean() - 3) < abs(start - 3) - 0.3
