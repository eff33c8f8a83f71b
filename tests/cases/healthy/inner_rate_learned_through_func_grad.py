# An inner step size is learned through torch.func.grad and functional_call. The network's own weights are fixed.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad

net = nn.Linear(3, 1)
weights = {k: v.detach() for k, v in net.named_parameters()}
log_rate = nn.Parameter(torch.tensor(-3.0))
opt = torch.optim.Adam([log_rate], lr=0.1)

def task_loss(w, x, y):
    return F.mse_loss(functional_call(net, w, (x,)), y)
# %% gradcheck
for _ in range(20):
    x = torch.randn(40, 3)
    y = x @ torch.randn(3, 1)
    g = grad(task_loss)(weights, x[:20], y[:20])
    fast = {k: w - log_rate.exp() * g[k] for k, w in weights.items()}
    opt.zero_grad()
    task_loss(fast, x[20:], y[20:]).backward()
    opt.step()
# %% verify
assert log_rate > -2
