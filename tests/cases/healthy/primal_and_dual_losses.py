# Each of two optimizers has its own loss, in which the other one's variables are detached.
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
lam = torch.tensor(1.0, requires_grad=True)
ol = torch.optim.SGD([lam], lr=0.1, maximize=True)
for i in range(8):
    out = model(x)
    ce = F.cross_entropy(out, y)
    c = out.square().mean() - 1
    opt.zero_grad()
    (ce + lam.detach() * c).backward()
    opt.step()
    ol.zero_grad()
    (ce.detach() + lam * c.detach()).backward()
    ol.step()
# %% verify
assert not torch.equal(start, model[0].weight)
