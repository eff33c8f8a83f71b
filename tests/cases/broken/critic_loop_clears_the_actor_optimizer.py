# The value update was copied from the policy update and still clears the policy's optimizer.
# expect: stale-gradient
# line: optional
# %%
import torch
from torch import nn

actor, critic = nn.Linear(4, 2), nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
actor_optimizer = torch.optim.Adam(actor.parameters(), lr=1e-2)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=1e-2)
states, actions, returns = torch.randn(16, 4), torch.randint(2, (16,)), torch.randn(16)
# %% gradcheck
for step in range(6):
    advantage = returns - critic(states).squeeze(1).detach()
    actor_optimizer.zero_grad()
    (-torch.distributions.Categorical(logits=actor(states)).log_prob(actions) * advantage).mean().backward()
    actor_optimizer.step()

    actor_optimizer.zero_grad()  # BUG
    # FIX critic_optimizer.zero_grad()
    values = critic(states).squeeze(1)
    (values - returns).square().mean().backward()  # BLAME
    critic_optimizer.step()  # BLAME
# %% verify
assert torch.allclose(critic[2].bias.grad, 2 * (values - returns).mean(), atol=1e-5)
