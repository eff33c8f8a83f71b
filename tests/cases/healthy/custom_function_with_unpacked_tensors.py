# A custom Function takes a list of tensors unpacked, computes in NumPy and is checked by finite differences before use.
# expect: healthy
# %%
import numpy as np
import torch

class SumOfSines(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *parts):
        ctx.save_for_backward(*parts)
        return torch.from_numpy(sum(np.sin(p.detach().numpy()) for p in parts))

    @staticmethod
    def backward(ctx, grad):
        return tuple(grad * p.cos() for p in ctx.saved_tensors)

parts = [torch.randn(4, dtype=torch.double, requires_grad=True) for _ in range(3)]
# %% gradcheck
agrees = torch.autograd.gradcheck(SumOfSines.apply, tuple(parts))
SumOfSines.apply(*parts).sum().backward()
# %% verify
assert agrees and all(torch.allclose(p.grad, p.cos()) for p in parts)
