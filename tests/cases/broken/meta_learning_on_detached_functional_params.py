# The parameter dictionary of a per-sample-gradient recipe is reused for meta-learning. The outer backward raises.
# expect: graph-cut
# %%
import torch
from torch import nn
from torch.func import functional_call, grad, vmap

net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
start = net[0].weight.detach().clone()
optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)


def error(params, x, y):
    return (functional_call(net, params, (x,)) - y).square().mean()


def after_adaptation(params, x, y):
    slopes = grad(error)(params, x[:5], y[:5])
    return error({name: value - 0.1 * slopes[name] for name, value in params.items()}, x[5:], y[5:])


# %% gradcheck
for step in range(3):
    x = torch.randn(4, 10, 1)
    y = torch.sin(x + torch.rand(4, 1, 1))
    params = {name: p.detach() for name, p in net.named_parameters()}  # BUG
    # FIX params = dict(net.named_parameters())
    outer = vmap(after_adaptation, in_dims=(None, 0, 0))(params, x, y).mean()
    optimizer.zero_grad()
    outer.backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, net[0].weight)
