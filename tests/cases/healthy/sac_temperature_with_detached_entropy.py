# Soft actor-critic's temperature: each of the two losses sees the other side detached.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

actor, log_alpha = nn.Linear(3, 2), torch.zeros((), requires_grad=True)
q = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
opt_actor, opt_q = torch.optim.Adam(actor.parameters(), lr=0.01), torch.optim.Adam(q.parameters(), lr=0.01)
opt_alpha = torch.optim.Adam([log_alpha], lr=0.01)


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


# %% gradcheck
for states in torch.randn(10, 24, 3):
    replayed = torch.randn(24, 1)
    update(opt_q, F.mse_loss(q(torch.cat([states, replayed], 1)), -replayed.square()))
    mean, log_std = actor(states).chunk(2, 1)
    policy = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())
    action = policy.rsample()
    log_p = policy.log_prob(action)
    update(opt_actor, (log_alpha.exp().item() * log_p - q(torch.cat([states, action], 1))).mean())
    update(opt_alpha, -(log_alpha * (log_p - 1).detach()).mean())
# %% verify
assert log_alpha < 0 and actor.weight.grad.any()
