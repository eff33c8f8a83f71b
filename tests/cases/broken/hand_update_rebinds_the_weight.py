# Descent by hand assigns w = w - lr * w.grad, so on the second round w is no leaf and has no .grad.
# expect: non-leaf
# %%
import torch

x = torch.linspace(-1, 1, 20)
y = 3 * x
w = torch.tensor(0.5, requires_grad=True)
# %% gradcheck
for step in range(10):
    loss = (w * x - y).square().mean()
    loss.backward()
    w = w - 0.5 * w.grad  # BUG
    # FIX w = (w - 0.5 * w.grad).detach().requires_grad_()
    print(loss.item())
# %% verify
assert abs(w - 3) < 0.2
