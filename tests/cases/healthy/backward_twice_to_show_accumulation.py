# A lesson calls backward twice on a retained graph to show that gradients add up, then clears them and calls it again.
# expect: healthy
# %%
import torch

x = torch.eye(3, 4, requires_grad=True)
# %% gradcheck
out = (x + 1).pow(2).t()
out.backward(torch.ones_like(out), retain_graph=True)
first = x.grad.clone()
out.backward(torch.ones_like(out), retain_graph=True)
second = x.grad.clone()
x.grad.zero_()
out.backward(torch.ones_like(out))
# %% verify
assert torch.equal(second, 2 * first) and torch.equal(x.grad, first)
