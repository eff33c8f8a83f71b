# Descent by hand on bare tensors never zeroes .grad, and the fit swings around instead of settling.
# expect: stale-gradient
# line: optional
# %%
import torch

x = torch.randn(50, 2)
y = x @ torch.tensor([2.0, -1.0])
w = torch.zeros(2, requires_grad=True)
losses = []
# %% gradcheck
for step in range(30):
    loss = (x @ w - y).square().mean()
    loss.backward()  # BLAME
    w.data.sub_(0.1 * w.grad.data)  # BLAME
    # FIX w.grad.data.zero_()
    losses.append(loss.item())
# %% verify
assert max(losses[-8:]) < 0.01
