# A physics-informed net for u' = cos(t) takes its derivative with vmap and jacrev, and trains with a plain backward.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import jacrev, vmap

net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
t = torch.linspace(-2, 2, 24)[:, None]
opt = torch.optim.Adam(net.parameters(), lr=0.03)
# %% gradcheck
for _ in range(80):
    slope = vmap(jacrev(net))(t)[:, 0]
    loss = F.mse_loss(slope, t.cos()) + net(torch.zeros(1)).square().sum()
    opt.zero_grad()
    loss.backward()
    opt.step()
# %% verify
assert F.mse_loss(net(t), t.sin()) < 0.02
