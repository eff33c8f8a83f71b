# Coefficients are created with gradients and then reshaped to a column. The update finds .grad to be None.
# expect: non-leaf
# %%
import torch

x = torch.linspace(-1, 1, 30)
design = torch.stack([x**k for k in range(4)], 1)
y = (1 - 2 * x + x**3)[:, None]
coef = torch.zeros(4, requires_grad=True).reshape(4, 1)  # BUG
# FIX coef = torch.zeros(4, 1, requires_grad=True)
history = []
# %% gradcheck
for i in range(40):
    loss = ((design.mm(coef) - y) ** 2).mean()
    loss.backward()
    coef.data -= 0.3 * coef.grad.data
    coef.grad.data.zero_()
    history.append(loss.item())
# %% verify
assert history[-1] < 0.1 * history[0]
