# Split learning: the gradient is carried across a detach by hand.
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
    h = model[:2](x)
    sent = h.detach().requires_grad_()
    F.cross_entropy(model[2](sent), y).backward()
    h.backward(sent.grad)
    opt.step()
# %% verify
assert not torch.equal(start, model[0].weight)
