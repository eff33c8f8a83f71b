# A contrastive model caps its learned temperature with Python's min on a float. The temperature never moves.
# expect: graph-cut
# names: logit_scale
# %%
import math

import torch
import torch.nn.functional as F
from torch import nn


class TwoTowers(nn.Module):
    def __init__(self):
        super().__init__()
        self.image, self.text = nn.Linear(6, 4), nn.Linear(5, 4)
        self.logit_scale = nn.Parameter(torch.tensor(1.0))

    def forward(self, a, b):
        scale = min(math.exp(self.logit_scale.item()), 100.0)  # BUG
        # FIX scale = self.logit_scale.exp().clamp(max=100.0)
        return scale * F.normalize(self.image(a)) @ F.normalize(self.text(b)).T


model, a = TwoTowers(), torch.randn(12, 6)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
# %% gradcheck
for step in range(6):
    loss = F.cross_entropy(model(a, a[:, :5]), torch.arange(12))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item(), model.logit_scale.exp().item())
# %% verify
assert model.logit_scale != 1
