# Advantages are worked out in NumPy from the critic's values and come back as constants for both losses.
# expect: healthy
# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

actor, critic = nn.Linear(3, 2), nn.Linear(3, 1)
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=0.05)


def estimate(rewards, values):
    deltas = rewards + 0.5 * np.append(values[1:], 0.0) - values
    for t in reversed(range(len(deltas) - 1)):
        deltas[t] += 0.4 * deltas[t + 1]
    return torch.tensor(deltas, dtype=torch.float32), torch.tensor(deltas + values, dtype=torch.float32)


# %% gradcheck
for episode in range(20):
    states = torch.randn(32, 3)
    policy, values = torch.distributions.Categorical(logits=actor(states)), critic(states).squeeze(1)
    actions = policy.sample()
    advantages, returns = estimate(actions.numpy().astype(float), values.detach().numpy())
    loss = -(policy.log_prob(actions) * advantages).mean() + 0.5 * F.mse_loss(values, returns)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert policy.probs[:, 1].mean() > 0.6
