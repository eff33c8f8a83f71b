# The online network's Q-values are indented into the no_grad block that was meant for the target only.
# expect: grad-disabled
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

online = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
target = copy.deepcopy(online)
optimizer = torch.optim.Adam(online.parameters())
# %% gradcheck
for step in range(4):
    states, following = torch.randn(2, 16, 4)
    actions, rewards = torch.randint(2, (16, 1)), torch.rand(16)
    with torch.no_grad():  # BLAME
        wanted = rewards + 0.9 * target(following).amax(1)
        q = online(states).gather(1, actions).squeeze(1)  # BUG
    # FIX q = online(states).gather(1, actions).squeeze(1)
    optimizer.zero_grad()
    F.smooth_l1_loss(q, wanted).backward()
    optimizer.step()
# %% verify
assert online[0].weight.grad is not None
