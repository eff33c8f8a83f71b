# The target network's weights are loaded into the online network after each step, undoing it.
# expect: no-update
# %%
import copy

import torch
from torch import nn

online = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
target = copy.deepcopy(online).requires_grad_(False)
start = online[0].weight.detach().clone()
optimizer = torch.optim.Adam(online.parameters(), lr=1e-2)
state, following = torch.randn(2, 16, 4)
action, reward = torch.randint(2, (16, 1)), torch.rand(16)
# %% gradcheck
for step in range(6):
    with torch.no_grad():
        expected = reward + 0.9 * target(following).amax(1)
    loss = nn.functional.smooth_l1_loss(online(state).gather(1, action).squeeze(1), expected)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    online.load_state_dict(target.state_dict())  # BUG
    # FIX target.load_state_dict(online.state_dict())
# %% verify
assert not torch.equal(start, online[0].weight)
