# A custom Function returns a view of its input, which looks cut from inside.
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
class R(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v):
        return v.view_as(v)

    @staticmethod
    def backward(ctx, g):
        return -g


dom = nn.Linear(8, 1)
o2 = torch.optim.SGD(dom.parameters(), lr=0.1)
for i in range(6):
    h = model[:2](x)
    loss = F.cross_entropy(model[2](h), y) + dom(R.apply(h)).square().mean()
    opt.zero_grad()
    o2.zero_grad()
    loss.backward()
    opt.step()
    o2.step()
# %% verify
assert not torch.equal(start, model[0].weight)
