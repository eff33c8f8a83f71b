# After training everything, a second loop trains only the head, on features cached under no_grad.
# expect: healthy
# %%
import torch
from torch import nn
from torch.nn import functional as F

x, y = torch.randn(32, 4), torch.randint(3, (32,))


def mlp(o=3):
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, o))


model = mlp()
opt = torch.optim.Adam(model.parameters(), lr=1e-2)
start = model[0].weight.detach().clone()
# %% gradcheck
for i in range(5):
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
with torch.no_grad():
    feats = model[:2](x)
for i in range(5):
    opt.zero_grad()
    F.cross_entropy(model[2](feats), y).backward()
    opt.step()
# %% verify
assert not torch.equal(start, model[0].weight)
