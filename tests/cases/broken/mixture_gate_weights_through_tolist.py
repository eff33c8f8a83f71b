# A mixture of experts loops over the router's probabilities as a Python list. The router never learns.
# expect: graph-cut
# names: router.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(4, 3)
        self.experts = nn.ModuleList(nn.Linear(4, 2) for _ in range(3))

    def forward(self, x):
        shares = self.router(x.mean(0)).softmax(-1)
        shares = shares.tolist()  # BUG
        return sum(share * expert(x) for share, expert in zip(shares, self.experts))  # BLAME


model = Mixture()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
losses = []
# %% gradcheck
for task in range(6):
    x = torch.randn(16, 4) + task % 3
    loss = F.smooth_l1_loss(model(x), x[:, :2] * (task % 3))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(round(loss.item(), 3))
# %% verify
assert model.router.weight in optimizer.state
