# The empirical neural tangent kernel is built from per-sample parameter Jacobians. No .grad is ever filled.
# expect: healthy
# %%
import torch
from torch import nn
from torch.func import functional_call, jacrev, vmap

net = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 1))
X = torch.randn(5, 3)
# %% gradcheck
params = {k: v.detach() for k, v in net.named_parameters()}
jac = vmap(jacrev(lambda p, x: functional_call(net, p, (x,))[0]), (None, 0))(params, X)
flat = torch.cat([j.flatten(1) for j in jac.values()], 1)
kernel = flat @ flat.T
# %% verify
g = torch.autograd.grad(net(X[0])[0], net.parameters())
assert torch.allclose(kernel[0, 0], sum(t.square().sum() for t in g))
