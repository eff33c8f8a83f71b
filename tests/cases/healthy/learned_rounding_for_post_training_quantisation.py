# AdaRound. The floor of each fixed weight is taken on purpose, and a clamped sigmoid learns whether to round up until it saturates.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class RoundedLinear(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer.requires_grad_(False)
        self.scale = layer.weight.abs().max().item() / 3
        remainder = (layer.weight / self.scale).remainder(1)
        self.choice = nn.Parameter(torch.logit((remainder + 0.1) / 1.2))

    def share(self):
        return (self.choice.sigmoid() * 1.2 - 0.1).clamp(0, 1)

    def forward(self, x, hard=False):
        up = (self.choice >= 0).float() if hard else self.share()
        weight = (torch.floor(self.layer.weight / self.scale) + up) * self.scale
        return F.linear(x, weight, self.layer.bias)


layer = nn.Linear(16, 8)
calibration = torch.randn(256, 3) @ torch.randn(3, 16) + 0.1 * torch.randn(256, 16)
quantised = RoundedLinear(layer)
reference = layer(calibration)
nearest_error = F.mse_loss(quantised(calibration, hard=True), reference)
# %% gradcheck
optimizer = torch.optim.Adam([quantised.choice], lr=0.1)
for step in range(200):
    beta = 10 - 8 * step / 200
    push = 0 if step < 20 else (1 - (2 * quantised.share() - 1).abs().pow(beta)).mean()
    loss = F.mse_loss(quantised(calibration), reference) + 0.1 * push
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert F.mse_loss(quantised(calibration, hard=True), reference) < 0.7 * nearest_error
