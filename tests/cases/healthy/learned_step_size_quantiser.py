# Four-bit training with learned step sizes. Rounding passes gradients straight through, and each step's gradient is scaled down.
# expect: healthy
# %%
import math

import torch
import torch.nn.functional as F
from torch import nn


def scale_gradient(x, factor):
    return (x - x * factor).detach() + x * factor


class QuantLinear(nn.Linear):
    def __init__(self, *shape):
        super().__init__(*shape)
        self.step = nn.Parameter(2 * self.weight.abs().mean() / math.sqrt(7))

    def forward(self, x):
        step = scale_gradient(self.step, 1 / math.sqrt(7 * self.weight.numel()))
        levels = (self.weight / step).clamp(-8, 7)
        self.codes = levels.round().to(torch.int8)
        levels = levels + (levels.round() - levels).detach()
        return F.linear(x, levels * step, self.bias)


model = nn.Sequential(QuantLinear(6, 24), nn.ReLU6(), QuantLinear(24, 3))
first_step = model[0].step.item()
X = torch.randn(150, 6)
y = X[:, ::2].argmax(1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 70)
# %% gradcheck
for _ in range(70):
    optimizer.zero_grad()
    F.cross_entropy(model(X), y).backward()
    optimizer.step()
    schedule.step()
# %% verify
assert (model(X).argmax(1) == y).float().mean() > 0.92
assert model[0].step.item() != first_step and model[0].codes.unique().numel() <= 16
