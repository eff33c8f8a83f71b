# An ensemble runs under vmap on stacked copies of its weights, while the optimizer holds the separate members.
# expect: graph-cut not-optimized
# %%
import copy

import torch
from torch import nn
from torch.func import functional_call, stack_module_state, vmap

members = [nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)) for _ in range(3)]
skeleton = copy.deepcopy(members[0]).to("meta")
x, y = torch.randn(20, 4), torch.randn(20, 1)
losses = []
# %% gradcheck
params, buffers = stack_module_state(members)  # BLAME
optimizer = torch.optim.Adam([p for member in members for p in member.parameters()], lr=1e-2)  # BUG
# FIX optimizer = torch.optim.Adam(params.values(), lr=1e-2)
for step in range(5):
    predictions = vmap(lambda p, b: functional_call(skeleton, (p, b), (x,)))(params, buffers)
    loss = (predictions - y).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
