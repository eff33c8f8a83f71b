# Jacobian and Hessian products of a network with respect to its input, with no training.
# expect: healthy
# %%
import torch
from torch import nn
from torch.autograd import functional as AF

net = nn.Sequential(nn.Linear(3, 8), nn.Softplus(), nn.Linear(8, 2))
x, v, u = torch.randn(3), torch.randn(3), torch.randn(2)
# %% gradcheck
_, Jv = AF.jvp(net, x, v)
_, uJ = AF.vjp(net, x, u)
J = AF.jacobian(net, x, vectorize=True)
_, Hv = AF.hvp(lambda z: net(z).sum(), x, v)
# %% verify
assert torch.allclose(J @ v, Jv, atol=1e-6) and torch.allclose(u @ J, uJ, atol=1e-6)
assert torch.allclose(torch.func.hessian(lambda z: net(z).sum())(x) @ v, Hv, atol=1e-6)
