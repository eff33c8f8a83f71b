# Functional descent: autograd.grad gives the slopes, and each step makes new leaves from detached values.
# expect: healthy
# %%
import torch

x = torch.randn(30, 3)
y = x @ torch.tensor([1.0, -2.0, 0.5]) + 1
params = [torch.zeros(3, requires_grad=True), torch.zeros((), requires_grad=True)]
# %% gradcheck
for step in range(25):
    loss = (x @ params[0] + params[1] - y).square().mean()
    slopes = torch.autograd.grad(loss, params)
    params = [(p - 0.2 * slope).detach().requires_grad_() for p, slope in zip(params, slopes)]
# %% verify
assert loss < 0.05
