# A fixed point is found under no_grad, and one last tracked iteration gives the gradient.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Equilibrium(nn.Module):
    def __init__(self):
        super().__init__()
        self.inject, self.mix, self.out = nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 1)

    def forward(self, x):
        drive = self.inject(x)
        with torch.no_grad():
            z = torch.zeros_like(drive)
            for _ in range(8):
                z = torch.tanh(0.5 * self.mix(z) + drive)
        return self.out(torch.tanh(0.5 * self.mix(z) + drive))


model = Equilibrium()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for x in torch.randn(8, 16, 4):
    optimizer.zero_grad()
    F.mse_loss(model(x), x[:, :1]).backward()
    optimizer.step()
# %% verify
assert all(p.grad.any() for p in model.parameters())
