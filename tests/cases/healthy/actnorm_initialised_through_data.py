# A flow's first batch sets its scale and shift through .data, and its likelihood includes a constant from math.
# expect: healthy
# %%
import math

import torch
from torch import nn


class ActNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift, self.log_scale, self.ready = nn.Parameter(torch.zeros(3)), nn.Parameter(torch.zeros(3)), False

    def forward(self, x):
        if not self.ready:
            self.shift.data, self.log_scale.data, self.ready = -x.data.mean(0), -x.data.std(0).log(), True
        return (x + self.shift) * self.log_scale.exp(), self.log_scale.sum()


mix, norm = nn.Linear(3, 3, bias=False), ActNorm()
optimizer = torch.optim.Adam([*mix.parameters(), *norm.parameters()], lr=0.01)
# %% gradcheck
for x in torch.randn(10, 48, 3) * 2 + 1:
    z, log_det = norm(mix(x))
    nll = 0.5 * z.square().sum(1).mean() - log_det - mix.weight.slogdet()[1] + 1.5 * math.log(2 * math.pi)
    optimizer.zero_grad()
    nll.backward()
    optimizer.step()
# %% verify
assert mix.weight.grad.any() and norm.log_scale.grad.any()
