# A network from scratch divides each weight matrix by the fan-in instead of its root. The signal dies with depth.
# expect: vanishing-gradient
# line: optional
# %%
import torch

width = 32
Ws = [(torch.randn(width, width) / width).requires_grad_() for _ in range(10)]  # BUG
# FIX Ws = [(torch.randn(width, width) / width**0.5).requires_grad_() for _ in range(10)]
bs = [torch.full((width,), 0.05, requires_grad=True) for _ in range(10)]
readout = (torch.randn(width, 2) * 0.2).requires_grad_()
X = torch.randn(64, width)
y = (X[:, 0] > 0).long()
history = []
# %% gradcheck
for i in range(30):
    h = X
    for W, b in zip(Ws, bs):
        h = torch.tanh(h @ W + b)  # BLAME
    loss = torch.nn.functional.cross_entropy(h @ readout, y)
    for p in Ws + bs + [readout]:
        p.grad = None
    loss.backward()
    for p in Ws + bs + [readout]:
        p.data += -0.1 * p.grad
    history.append(loss.item())
# %% verify
assert history[-1] < 0.3
