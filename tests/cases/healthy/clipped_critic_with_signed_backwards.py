# A weight-clipped critic gets two backwards with signed seeds per step. The generator's pass leaves gradients in it that the next round clears.
# expect: healthy
# %%
import torch
from torch import nn

G = nn.Linear(2, 2)
D = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(0.2), nn.Linear(16, 1, bias=False))
g_opt, d_opt = torch.optim.RMSprop(G.parameters(), lr=0.02), torch.optim.RMSprop(D.parameters(), lr=0.005)
one = torch.ones(1)
start = (G.bias - 3).norm().item()
# %% gradcheck
for _ in range(20):
    for _ in range(3):
        for p in D.parameters():
            p.data.clamp_(-0.1, 0.1)
        D.zero_grad()
        D(3 + torch.randn(32, 2)).mean(0).backward(-one)
        D(G(torch.randn(32, 2)).data).mean(0).backward(one)
        d_opt.step()
    G.zero_grad()
    D(G(torch.randn(32, 2))).mean(0).backward(-one)
    g_opt.step()
# %% verify
assert (G.bias - 3).norm() < start - 0.5
