# Each gradient is clamped and the weight's .data replaced, but nothing zeroes .grad.
# expect: stale-gradient
# line: optional
# %%
import torch

x = torch.randn(50, 2)
y = x @ torch.tensor([2.0, -1.0])
w = torch.zeros(2, requires_grad=True)
losses = []
# %% gradcheck
for step in range(40):
    loss = (x @ w - y).square().mean()
    loss.backward()  # BLAME
    w.grad = w.grad.clamp(-5, 5)
    w.data = w.data - 0.1 * w.grad  # BLAME
    # FIX w.grad = None
    losses.append(loss.item())
# %% verify
assert max(losses[-8:]) < 0.01
