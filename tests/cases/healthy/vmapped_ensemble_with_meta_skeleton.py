# An ensemble trains as stacked tensors. The original modules and a skeleton on the meta device get no gradients.
# expect: healthy
# %%
import copy

import torch
from torch import nn
from torch.func import functional_call, stack_module_state, vmap

members = [nn.Linear(3, 1) for _ in range(4)]
params, _ = stack_module_state(members)
skeleton, x = copy.deepcopy(members[0]).to("meta"), torch.randn(20, 3)
optimizer = torch.optim.SGD(params.values(), lr=0.3)
losses = []
# %% gradcheck
for step in range(8):
    guesses = vmap(lambda p: functional_call(skeleton, p, x))(params)
    loss = (guesses - x[:, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
