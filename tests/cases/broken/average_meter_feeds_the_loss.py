# A meter object averages the per-view consistency losses, and its average is added to the objective.
# expect: graph-cut
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Meter:
    def __init__(self):
        self.total, self.count = 0.0, 0

    def update(self, value):
        self.total += float(value.detach())  # BLAME
        self.count += 1

    @property
    def average(self):
        return self.total / self.count


# %%
encoder, head, projector = nn.Linear(5, 8), nn.Linear(8, 2), nn.Linear(8, 4)
optimizer = torch.optim.SGD(nn.ModuleList([encoder, head, projector]).parameters(), lr=0.1)
x, y = torch.randn(24, 5), torch.randint(2, (24,))
# %% gradcheck
for step in range(4):
    anchor, meter, gaps = projector(encoder(x)), Meter(), []
    for view in range(3):
        gaps.append(F.mse_loss(projector(encoder(x + 0.3 * torch.randn_like(x))), anchor))
        meter.update(gaps[-1])  # BLAME
    loss = F.cross_entropy(head(encoder(x)), y) + meter.average  # BUG
    # FIX loss = F.cross_entropy(head(encoder(x)), y) + sum(gaps) / 3
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert projector.weight.grad is not None
