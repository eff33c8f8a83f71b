# A decoder grows from 4 to 8 outputs. The second stage is idle at first, then faded in from zero while the first output layer retires.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList([nn.Linear(3, 24), nn.Linear(24, 24)])
        self.outputs = nn.ModuleList([nn.Linear(24, 4), nn.Linear(24, 8)])

    def forward(self, z, level, alpha):
        h = F.leaky_relu(self.stages[0](z), 0.2)
        if level == 0:
            return self.outputs[0](h)
        fine = self.outputs[1](F.leaky_relu(self.stages[1](h), 0.2))
        if alpha >= 1:
            return fine
        return torch.lerp(self.outputs[0](h).repeat_interleave(2, 1), fine, alpha)


decoder = Decoder()
basis = torch.randn(3, 8)
optimizer = torch.optim.Adam(decoder.parameters(), lr=1e-2)
# %% gradcheck
for level, steps in enumerate((40, 90)):
    for step in range(steps):
        z = torch.randn(32, 3)
        target = z @ basis if level else (z @ basis).view(32, 4, 2).mean(2)
        loss = F.mse_loss(decoder(z, level, step / 30), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
# %% verify
assert loss < 0.05 * target.var()
