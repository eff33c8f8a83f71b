# A route decoder ticks off each chosen city in the mask that earlier masked_fill calls saved for backward.
# expect: inplace-modified
# %%
import torch
from torch import nn

scorer = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1, bias=False))
start = scorer[0].weight.detach().clone()
optimizer = torch.optim.Adam(scorer.parameters(), lr=1e-2)
cities, rows = torch.rand(6, 5, 2), torch.arange(6)
# %% gradcheck
for episode in range(3):
    visited = torch.zeros(6, 5, dtype=torch.bool)
    visited[:, 0] = True
    here, length, log_prob = cities[:, 0], 0, 0
    for move in range(3):
        scores = scorer(cities - here[:, None]).squeeze(-1).masked_fill(visited, -1e9)
        policy = torch.distributions.Categorical(logits=scores)
        choice = policy.sample()
        log_prob = log_prob + policy.log_prob(choice)
        length = length + (cities[rows, choice] - here).norm(dim=1)
        here = cities[rows, choice]
        visited.scatter_(1, choice[:, None], True)  # BUG
        # FIX visited = visited.scatter(1, choice[:, None], True)
    optimizer.zero_grad()
    ((length - length.mean()) * log_prob).mean().backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, scorer[0].weight)
