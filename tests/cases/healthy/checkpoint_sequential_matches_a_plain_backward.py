# One backward through a checkpointed stack, with nothing to step.
# expect: healthy
# %%
import copy

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint_sequential

net = nn.Sequential(*[nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.SiLU()) for _ in range(6)])
twin = copy.deepcopy(net)
X = torch.randn(10, 8)
# %% gradcheck
checkpoint_sequential(net, 3, X, use_reentrant=False).square().mean().backward()
# %% verify
twin(X).square().mean().backward()
assert all(torch.allclose(a.grad, b.grad) for a, b in zip(net.parameters(), twin.parameters()))
