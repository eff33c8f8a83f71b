# A Hamiltonian network gets its vector field from autograd.functional.vjp. The fit raises at backward.
# expect: graph-cut
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.autograd.functional import vjp

H = nn.Sequential(nn.Linear(2, 24), nn.Tanh(), nn.Linear(24, 1, bias=False))

def field(state):
    _, dH = vjp(lambda s: H(s).sum(), state)  # BUG
    # FIX _, dH = vjp(lambda s: H(s).sum(), state, create_graph=True)
    return torch.stack([dH[:, 1], -dH[:, 0]], 1)

states = torch.randn(50, 2)
velocity = torch.stack([states[:, 1], -states[:, 0]], 1)
optim = torch.optim.Adam(H.parameters(), 0.02)
history = []
# %% gradcheck
for step in range(30):
    loss = (field(states) - velocity).pow(2).mean()
    optim.zero_grad()
    loss.backward()
    optim.step()
    history.append(loss.item())
# %% verify
assert history[-1] < 0.5 * history[0]
