# A from-scratch descent clears each gradient by slice assignment of zeros.
# expect: healthy
# %%
import torch

X = torch.randn(50, 2)
y = X @ torch.tensor([2.0, -3.4]) + 4.2
w, b = torch.zeros(2, requires_grad=True), torch.zeros(1, requires_grad=True)
# %% gradcheck
for epoch in range(8):
    for xb, yb in zip(X.split(10), y.split(10)):
        per_sample = (xb @ w + b - yb) ** 2 / 2
        per_sample.sum().backward()
        for p in (w, b):
            p.data[:] = p.data - 0.2 * p.grad / 10
            p.grad[:] = 0
# %% verify
assert torch.allclose(w, torch.tensor([2.0, -3.4]), atol=0.1) and abs(b - 4.2) < 0.1
