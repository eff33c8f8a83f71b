# A custom Optimizer steps through .data with the sign of a momentum, and clears gradients inside its own step.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Lion(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                momentum = self.state[p].setdefault("momentum", torch.zeros_like(p.data))
                p.data = p.data - group["lr"] * (0.9 * momentum + 0.1 * p.grad.data).sign()
                momentum.lerp_(p.grad.data, 0.01)
                p.grad.data.mul_(0)


model, x = nn.Linear(4, 2), torch.randn(24, 4)
optimizer, losses = Lion(model.parameters(), lr=0.03), []
# %% gradcheck
for step in range(12):
    loss = F.mse_loss(model(x), x[:, :2])
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
