# Population-based training: three models with different rates train in turn, and the worst takes the best one's weights.
# expect: healthy
# %%
import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(40, 3)
y = X.sum(1, keepdim=True)
nets = [nn.Linear(3, 1) for _ in range(3)]
opts = [torch.optim.SGD(n.parameters(), lr=lr) for n, lr in zip(nets, (0.001, 0.02, 0.15))]
# %% gradcheck
for generation in range(4):
    errors = []
    for net, opt in zip(nets, opts):
        for _ in range(4):
            opt.zero_grad()
            loss = F.mse_loss(net(X), y)
            loss.backward()
            opt.step()
        errors.append(loss.item())
    best, worst = np.argmin(errors), np.argmax(errors)
    nets[worst].load_state_dict(copy.deepcopy(nets[best].state_dict()), assign=True)
    opts[worst] = torch.optim.SGD(nets[worst].parameters(), lr=1.2 * opts[best].param_groups[0]["lr"])
# %% verify
assert all(F.mse_loss(n(X), y) < 0.02 for n in nets)
