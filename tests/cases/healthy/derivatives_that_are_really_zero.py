# Hessians of linear functions, and derivatives of constants, are zero with nothing cut off.
# expect: healthy
# %%
import torch
from torch import func
from torch.autograd import functional

x = torch.randn(3)


def linear(v):
    return (2 * v).sum()


# %% gradcheck
zeros = [
    functional.hessian(linear, x),
    functional.hvp(linear, x, x)[1],
    func.hessian(linear)(x),
    func.jacrev(func.grad(linear))(x),
    func.jacrev(func.jacrev(lambda v: v.relu().sum()))(x),
    func.grad(lambda v: torch.ones(()))(x),
]
gated = func.grad(func.functionalize(lambda v: (v * (v > 0)).clone().add_(1).sum()))(x)
# %% verify
assert not any(each.any() for each in zeros) and torch.equal(gated, (x > 0).float())
