# A home-made sign-momentum optimizer calls add instead of add_, and throws the result away.
# expect: no-update
# %%
import torch
from torch import nn


class Signum(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, dict(lr=lr))

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                momentum = self.state[p].setdefault("momentum", torch.zeros_like(p))
                momentum.lerp_(p.grad, 0.1)
                p.add(momentum.sign(), alpha=-group["lr"])  # BUG
                # FIX p.add_(momentum.sign(), alpha=-group["lr"])


model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = Signum(model.parameters(), lr=1e-2)
x, y = torch.randn(20, 4), torch.randn(20, 1)
losses = []
# %% gradcheck
for step in range(6):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()  # BLAME
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
