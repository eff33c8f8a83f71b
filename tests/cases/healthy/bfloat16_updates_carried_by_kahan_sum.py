# Pure bfloat16 training with steps smaller than the weights' spacing. A Kahan buffer carries the remainder until it counts.
# expect: healthy
# %%
import torch
from torch import nn


class KahanSGD(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                carry = self.state[p].setdefault("carry", torch.zeros_like(p))
                carry.add_(p.grad, alpha=-group["lr"])
                before = p.clone()
                p.add_(carry)
                carry.add_(before.sub_(p))


norm = nn.RMSNorm(8, dtype=torch.bfloat16)
X = torch.randn(64, 8).bfloat16()
Y = 1.25 * nn.functional.rms_norm(X.float(), (8,))
optimizer = KahanSGD(norm.parameters(), lr=2e-2)
# %% gradcheck
for _ in range(250):
    optimizer.zero_grad()
    nn.functional.mse_loss(norm(X).float(), Y).backward()
    optimizer.step()
# %% verify
assert (norm.weight > 1.13).all()
assert torch.equal(norm.weight - 2e-2 * norm.weight.grad, norm.weight)
