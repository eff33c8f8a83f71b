# An optimizer is built with a rate of zero, and a wrapper writes the scheduled rate before each step.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

class Noam:
    def __init__(self, optimizer):
        self.optimizer, self.n = optimizer, 0

    def step(self):
        self.n += 1
        for group in self.optimizer.param_groups:
            group["lr"] = 512**-0.5 * min(self.n**-0.5, self.n * 4000**-1.5)
        self.optimizer.step()

net = nn.Sequential(nn.Linear(6, 12), nn.LayerNorm(12), nn.Linear(12, 4))
opt = Noam(torch.optim.Adam(net.parameters(), lr=0, betas=(0.9, 0.98), eps=1e-9))
X, y = torch.randn(16, 6), torch.arange(16) % 4
before = copy.deepcopy(net)
# %% gradcheck
for _ in range(5):
    F.cross_entropy(net(X), y, label_smoothing=0.1).backward()
    opt.step()
    opt.optimizer.zero_grad()
# %% verify
assert all(not torch.equal(a, b) for a, b in zip(net.parameters(), before.parameters()))
