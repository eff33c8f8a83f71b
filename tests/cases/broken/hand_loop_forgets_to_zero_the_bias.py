# Logistic regression by hand clears the weight's gradient twice and the bias's never.
# expect: stale-gradient
# line: optional
# %%
import torch

X = torch.randn(100, 2)
y = (X[:, 0] + 0.5 * torch.randn(100) > -0.7).float()
W = torch.zeros(2, requires_grad=True)
b = torch.zeros(1, requires_grad=True)
# %% gradcheck
for epoch in range(25):
    cost = torch.nn.functional.binary_cross_entropy(torch.sigmoid(X @ W + b), y)
    cost.backward()  # BLAME
    with torch.no_grad():
        W -= 0.5 * W.grad
        b -= 0.5 * b.grad  # BLAME
    W.grad.zero_()
    W.grad.zero_()  # BUG
    # FIX b.grad.zero_()
# %% verify
assert b.grad.item() == 0
