# BYOL keeps its frozen momentum branch in the same module, and the optimizer is given all parameters.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn


class Byol(nn.Module):
    def __init__(self):
        super().__init__()
        self.online, self.predictor = nn.Linear(6, 8), nn.Linear(8, 8)
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    def forward(self, a, b):
        with torch.no_grad():
            for slow, fast in zip(self.target.parameters(), self.online.parameters()):
                slow.lerp_(fast, 0.05)
            wanted = self.target(b)
        return 2 - 2 * F.cosine_similarity(self.predictor(self.online(a)), wanted).mean()


model = Byol()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
# %% gradcheck
for x in torch.randn(15, 24, 6):
    loss = model(x + 0.1 * torch.randn_like(x), x + 0.1 * torch.randn_like(x))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert loss < 1
