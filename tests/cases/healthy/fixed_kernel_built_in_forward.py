# A loss module builds the same fixed kernel on every call.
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
class L(nn.Module):
    def forward(self, v):
        c = nn.Linear(3, 1, bias=False)
        c.weight = nn.Parameter(torch.tensor([[1.0, 0, -1]]))
        return c(v).square().mean()


crit = L()
for i in range(5):
    opt.zero_grad()
    out = model(x)
    (F.cross_entropy(out, y) + crit(out)).backward()
    opt.step()
# %% verify
assert not torch.equal(start, model[0].weight)
