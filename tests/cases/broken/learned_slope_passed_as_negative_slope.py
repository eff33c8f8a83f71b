# A leaky activation was given a trainable slope, which is still 0.2 after training.
# expect: graph-cut
# names: slope
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Leaky(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = nn.Parameter(torch.tensor([0.2]))

    def forward(self, x):
        return F.leaky_relu(x, negative_slope=self.slope.item())  # BUG
        # FIX return F.prelu(x, self.slope)

    def extra_repr(self):
        return f"slope={self.slope.item():.3f}"


model = nn.Sequential(nn.Linear(3, 10), Leaky(), nn.Linear(10, 1))
optimizer = torch.optim.RMSprop(model.parameters(), lr=5e-3)
x = torch.randn(30, 3)
y = x.abs().sum(1, keepdim=True)
# %% gradcheck
for step in range(8):
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()
print(model)
# %% verify
assert abs(model[1].slope.item() - 0.2) > 1e-3
