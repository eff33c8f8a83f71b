# A linear flow gets its log-determinant from NumPy, so nothing stops it from shrinking everything to zero.
# expect: graph-cut
# %%
import math

import numpy as np
import torch
from torch import nn


class LinearFlow(nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = nn.Parameter(torch.eye(3))

    def forward(self, x):
        _, log_det = np.linalg.slogdet(self.matrix.data.numpy())  # BUG
        # FIX _, log_det = torch.linalg.slogdet(self.matrix)
        return x @ self.matrix, log_det


flow, data = LinearFlow(), 0.5 * torch.randn(128, 3)
optimizer = torch.optim.SGD(flow.parameters(), lr=0.1)
# %% gradcheck
for step in range(12):
    z, log_det = flow(data)
    nll = 0.5 * z.square().sum(1).mean() - log_det + 1.5 * math.log(2 * math.pi)
    bits = nll.item() / 3 / math.log(2)
    optimizer.zero_grad()
    nll.backward()
    optimizer.step()
# %% verify
assert flow.matrix.det() > 1
