# A3C-style workers run in turn. Each computes gradients on its own copy and hands them to the shared network's optimizer.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.pi, self.v = nn.Linear(3, 16), nn.Linear(16, 3), nn.Linear(16, 1)

    def forward(self, obs):
        h = F.elu(self.body(obs))
        return torch.distributions.Categorical(logits=self.pi(h)), self.v(h).squeeze(-1)


shared = Agent()
workers = [copy.deepcopy(shared) for _ in range(3)]
optimizer = torch.optim.RMSprop(shared.parameters(), lr=5e-3)
# %% gradcheck
for _ in range(25):
    for local in workers:
        local.load_state_dict(shared.state_dict())
        obs = torch.randn(32, 3)
        dist, baseline = local(obs)
        action = dist.sample()
        advantage = (action == obs.argmax(1)).float() - baseline
        loss = -dist.log_prob(action) * advantage.detach() + 0.5 * advantage**2 - 0.01 * dist.entropy()
        local.zero_grad()
        loss.mean().backward()
        for source, destination in zip(local.parameters(), shared.parameters()):
            destination._grad = source.grad
        optimizer.step()
# %% verify
obs = torch.randn(300, 3)
assert (shared(obs)[0].probs.argmax(1) == obs.argmax(1)).float().mean() > 0.85
