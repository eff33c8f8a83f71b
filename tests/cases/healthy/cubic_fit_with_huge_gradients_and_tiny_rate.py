# A cubic is fitted to a sine with a summed loss. Gradients start in the tens of thousands and the rate is small to match.
# expect: healthy
# %%
import math

import torch

x = torch.linspace(-math.pi, math.pi, 2000)
y = x.sin()
a, b, c, d = (torch.randn((), requires_grad=True) for _ in range(4))
losses = []
# %% gradcheck
for t in range(200):
    loss = (a + b * x + c * x**2 + d * x**3 - y).pow(2).sum()
    loss.backward()
    with torch.no_grad():
        for p in (a, b, c, d):
            p -= 3e-6 * p.grad
            p.grad = None
    losses.append(loss.item())
# %% verify
assert losses[-1] < 0.01 * losses[0] and all(u >= v for u, v in zip(losses, losses[1:]))
