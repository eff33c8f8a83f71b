# The policy keeps its saved log-probabilities from earlier episodes, so the second update goes through a freed graph.
# expect: graph-reused inplace-modified
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical

class Agent:
    def __init__(self):
        self.net = nn.Linear(4, 2)
        self.opt = torch.optim.Adam(self.net.parameters(), 0.01)
        self.saved, self.rewards = [], []

    def act(self, state):
        dist = Categorical(logits=self.net(state))  # BLAME
        a = dist.sample()
        self.saved.append(dist.log_prob(a))  # BLAME
        return a.item()

    def finish_episode(self):
        loss = -sum(lp * r for lp, r in zip(self.saved, self.rewards))  # BLAME
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()
        del self.rewards[:]  # BUG
        # FIX del self.rewards[:], self.saved[:]

agent = Agent()
# %% gradcheck
for episode in range(4):
    for t in range(5):
        state = torch.randn(4)
        agent.rewards.append(1.0 if agent.act(state) == int(state[0] > 0) else -1.0)
    agent.finish_episode()
# %% verify
assert not agent.saved
