# A global counter steps every eighth batch. The cell starts and ends in the middle of a window.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

net = nn.Linear(4, 1)
twin = copy.deepcopy(net)
X, y = torch.randn(16, 4, 4), torch.randn(16, 4, 1)
opt = torch.optim.SGD(net.parameters(), lr=0.1)

def run(start, stop):
    for i in range(start, stop):
        (F.mse_loss(net(X[i]), y[i]) / 8).backward()
        if (i + 1) % 8 == 0:
            opt.step()
            opt.zero_grad(set_to_none=False)

run(0, 5)
# %% gradcheck
run(5, 14)
# %% verify
run(14, 16)
reference = torch.optim.SGD(twin.parameters(), lr=0.1)
for xb, yb in zip(X.chunk(2), y.chunk(2)):
    reference.zero_grad()
    F.mse_loss(twin(xb), yb).backward()
    reference.step()
assert torch.allclose(net.weight, twin.weight, atol=1e-6)
