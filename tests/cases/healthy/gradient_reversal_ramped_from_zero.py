# Domain adaptation reverses the gradient with a strength that starts at zero. One of the losses rises by design.
# expect: healthy
# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, upstream):
        return -ctx.strength * upstream, None


body, task, domain = nn.Linear(5, 8), nn.Linear(8, 2), nn.Linear(8, 2)
optimizer = torch.optim.SGD(nn.ModuleList([body, task, domain]).parameters(), lr=0.1)
side = torch.arange(32) % 2
# %% gradcheck
for step, x in enumerate(torch.randn(10, 32, 5)):
    hidden = body(x + side[:, None]).tanh()
    confusion = F.cross_entropy(domain(Reverse.apply(hidden, np.tanh(step / 5))), side)
    optimizer.zero_grad()
    (F.cross_entropy(task(hidden), (x[:, 0] > 0).long()) + confusion).backward()
    optimizer.step()
# %% verify
assert body.weight.grad.any() and domain.weight.grad.any()
