# REINFORCE keeps each step's log-probability as a number in an episode buffer. The update raises.
# expect: graph-cut
# %%
import torch
from torch import nn


class Episode:
    def __init__(self):
        self.log_probs, self.rewards = [], []

    def record(self, log_prob, reward):
        self.log_probs.append(log_prob.item())  # BUG
        # FIX self.log_probs.append(log_prob)
        self.rewards.append(reward)


policy = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
optimizer = torch.optim.Adam(policy.parameters(), lr=0.01)
# %% gradcheck
for number in range(3):
    episode = Episode()
    for t in range(8):
        choice = torch.distributions.Categorical(logits=policy(torch.randn(3)))
        action = choice.sample()
        episode.record(choice.log_prob(action), 1.0 if action.item() == 1 else -0.2)  # BLAME
    returns = torch.tensor(episode.rewards).flip(0).cumsum(0).flip(0)
    loss = -sum(lp * g for lp, g in zip(episode.log_probs, returns))  # BLAME
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert policy[0].weight.grad.abs().sum() > 0
