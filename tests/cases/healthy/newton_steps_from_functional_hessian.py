# Logistic regression by Newton's method, using the Jacobian and Hessian from torch.autograd.functional until the gradient is gone.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch.autograd.functional import hessian, jacobian

X = torch.randn(60, 3, dtype=torch.double)
y = torch.bernoulli(X[:, 0].sigmoid())

def objective(w):
    return F.binary_cross_entropy_with_logits(X @ w, y) + 0.01 * w.dot(w)

w = torch.zeros(3, dtype=torch.double)
# %% gradcheck
for _ in range(8):
    w = w - torch.linalg.solve(hessian(objective, w), jacobian(objective, w))
# %% verify
assert torch.func.grad(objective)(w).norm() < 1e-10 and w[0] > 0
