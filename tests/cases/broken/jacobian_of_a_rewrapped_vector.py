# Newton's method stands still: the Jacobian is all zeros, and nothing raises.
# expect: graph-cut
# %%
import torch
from torch.autograd.functional import jacobian


def residual(v):
    return torch.tensor([v[0] ** 2 + v[1] - 3, v[0] - v[1] + 1])  # BUG
    # FIX return torch.stack([v[0] ** 2 + v[1] - 3, v[0] - v[1] + 1])


guess = torch.tensor([2.0, 2.0])
# %% gradcheck
for step in range(6):
    guess = guess - torch.linalg.pinv(jacobian(residual, guess)) @ residual(guess)
# %% verify
assert residual(guess).norm() < 1e-4
