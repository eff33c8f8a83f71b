# A policy's log standard deviation starts beyond the range that it is clamped to, and can never come back.
# expect: zero-gradient
# names: log_std
# %%
import torch
from torch import nn


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Linear(4, 2)
        self.log_std = nn.Parameter(torch.ones(2))  # BUG
        # FIX self.log_std = nn.Parameter(-torch.ones(2))

    def forward(self, states):
        log_std = self.log_std.clamp(-5, 0.5)  # BLAME
        return torch.distributions.Normal(self.mean(states), log_std.exp())


policy = Policy()
optimizer = torch.optim.Adam(policy.parameters(), lr=0.02)
# %% gradcheck
for states in torch.randn(8, 16, 4):
    optimizer.zero_grad()
    (-policy(states).log_prob(states[:, :2].tanh()).mean()).backward()
    optimizer.step()
# %% verify
assert policy.log_std.grad.any()
