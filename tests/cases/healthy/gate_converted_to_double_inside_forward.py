# A float32 gate parameter is converted with .to() on each forward pass, so the leaf still gets its gradient.
# expect: healthy
# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(3))

    def forward(self, predictions):
        self.last_mix = self.gate.to(predictions).softmax(0)
        return predictions @ self.last_mix

predictions = torch.from_numpy(np.random.default_rng(0).normal(size=(50, 3)))
net = Mixture()
opt = torch.optim.Rprop(net.parameters(), lr=0.1)
# %% gradcheck
for _ in range(10):
    opt.zero_grad()
    F.mse_loss(net(predictions), predictions[:, 2]).backward()
    opt.step()
# %% verify
assert net.gate.softmax(0)[2] > 0.9
