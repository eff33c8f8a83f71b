# The output layer and the residual gate both start at zero, so the block gets no gradient for two steps.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 4))
        self.gate, self.out = nn.Parameter(torch.zeros(4)), nn.Linear(4, 1)
        nn.init.zeros_(self.out.weight)

    def forward(self, x):
        return self.out(x + self.gate * self.block(x))


model = Gated()
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
# %% gradcheck
for x in torch.randn(10, 32, 4):
    optimizer.zero_grad()
    F.mse_loss(model(x), x[:, :1].abs() + x[:, 1:2]).backward()
    optimizer.step()
# %% verify
assert all(p.grad.any() for p in model.parameters())
