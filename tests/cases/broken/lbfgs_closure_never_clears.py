# The closure for L-BFGS leaves out zero_grad, so each evaluation adds to the last.
# expect: stale-gradient
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, x = nn.Linear(3, 1), torch.randn(40, 3)
y = x.sum(1, keepdim=True)
optimizer = torch.optim.LBFGS(model.parameters(), lr=0.1, max_iter=3)


def closure():
    # FIX optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()  # BLAME
    return loss


# %% gradcheck
for step in range(4):
    print(optimizer.step(closure).item())  # BLAME
# %% verify
closure()
assert torch.allclose(model.weight.grad, torch.autograd.grad(F.mse_loss(model(x), y), model.weight)[0])
