# A dynamics model is fitted, then held fixed while an action sequence is optimised through it with its own optimizer.
# expect: healthy
# %%
import torch
from torch import nn

dynamics = nn.Sequential(nn.Linear(4, 32), nn.SiLU(), nn.Linear(32, 2))
goal = torch.tensor([0.8, -0.6])


def environment(state, action):
    return 0.95 * state + 0.3 * action


# %% gradcheck
fit = torch.optim.Adam(dynamics.parameters(), lr=1e-2)
for _ in range(100):
    s, a = torch.randn(64, 2), torch.rand(64, 2) * 2 - 1
    fit.zero_grad()
    (s + dynamics(torch.cat([s, a], 1)) - environment(s, a)).square().mean().backward()
    fit.step()

plan = torch.zeros(5, 2, requires_grad=True)
planner = torch.optim.Adam([plan], lr=0.05)
for _ in range(60):
    s = torch.zeros(2)
    for action in plan:
        s = s + dynamics(torch.cat([s, action]))
    planner.zero_grad()
    (s - goal).square().sum().backward(inputs=[plan])
    planner.step()
    plan.data.clamp_(-1, 1)
# %% verify
s = torch.zeros(2)
for action in plan.detach():
    s = environment(s, action)
assert (s - goal).norm() < 0.15
