# The actor update of DDPG calls the helper meant for acting, which runs under no_grad. The actor never changes.
# expect: grad-disabled
# %%
import torch
import torch.nn.functional as F
from torch import nn

actor = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
critic = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
actor_opt, critic_opt = torch.optim.Adam(actor.parameters()), torch.optim.Adam(critic.parameters())


def act(states):
    with torch.no_grad():  # BLAME
        return actor(states).tanh()  # BLAME


# %% gradcheck
for step in range(5):
    states = torch.randn(16, 3)
    actions = torch.rand(16, 1) * 2 - 1
    rewards = -(actions - states[:, :1]).square()
    critic_opt.zero_grad()
    F.mse_loss(critic(torch.cat([states, actions], 1)), rewards).backward()
    critic_opt.step()
    chosen = act(states)  # BUG
    # FIX chosen = actor(states).tanh()
    actor_opt.zero_grad()
    (-critic(torch.cat([states, chosen], 1)).mean()).backward()
    actor_opt.step()
# %% verify
assert actor[0].weight.grad is not None
