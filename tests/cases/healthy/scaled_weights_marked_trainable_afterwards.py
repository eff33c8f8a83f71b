# Weights are scaled first and marked trainable afterwards. The output layer starts at zero.
# expect: healthy
# %%
import math

import torch

X = torch.randn(64, 6)
y = X[:, :3].argmax(1)
# %% gradcheck
W1 = (torch.randn(6, 16) / math.sqrt(6)).requires_grad_()
W2 = torch.zeros(16, 3, requires_grad=True)
for _ in range(40):
    z = (X @ W1).clamp(min=0) @ W2
    loss = -(z - z.exp().sum(-1).log().unsqueeze(-1))[range(64), y].mean()
    loss.backward()
    with torch.no_grad():
        torch._foreach_add_([W1, W2], [W1.grad, W2.grad], alpha=-0.5)
        W1.grad.zero_()
        W2.grad.zero_()
# %% verify
assert loss < 0.35 and W1.is_leaf
