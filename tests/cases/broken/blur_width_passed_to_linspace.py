# A learnable smoothing width becomes the end points of linspace, as Python numbers, and is never learned.
# expect: graph-cut
# names: reach
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Smoother(nn.Module):
    def __init__(self):
        super().__init__()
        self.reach, self.gain = nn.Parameter(torch.tensor(2.0)), nn.Parameter(torch.tensor(1.0))

    def forward(self, x):
        grid = torch.linspace(-self.reach.item(), self.reach.item(), 5)  # BUG
        # FIX grid = self.reach * torch.linspace(-1, 1, 5)
        return self.gain * F.conv1d(x, (-grid**2).softmax(0).view(1, 1, 5), padding=2)


model, clean = Smoother(), torch.sin(torch.linspace(0, 6, 30)).expand(4, 1, 30)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
# %% gradcheck
for step in range(6):
    optimizer.zero_grad()
    F.mse_loss(model(clean + 0.5 * torch.randn(4, 1, 30)), clean).backward()
    optimizer.step()
# %% verify
assert model.reach.grad is not None
