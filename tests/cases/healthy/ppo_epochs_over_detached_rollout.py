# PPO reuses one rollout for several epochs. The old log-probabilities are the same network's, stored as floats.
# expect: healthy
# %%
import torch
from torch import nn
from torch.distributions import Categorical

policy = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
optimizer = torch.optim.Adam(policy.parameters(), lr=0.01)
# %% gradcheck
for states in torch.randn(3, 32, 3):
    behaviour = Categorical(logits=policy(states))
    actions = behaviour.sample()
    old = behaviour.log_prob(actions).tolist()
    advantages = (actions == (states[:, 0] > 0)).float() - 0.5
    for epoch in range(4):
        ratio = (Categorical(logits=policy(states)).log_prob(actions) - torch.tensor(old)).exp()
        loss = -torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
# %% verify
assert not torch.allclose(ratio, torch.ones(32))
