# A pathwise policy draws its action with torch.normal, whose derivative is zero. The reward never improves.
# expect: zero-gradient graph-cut
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Linear(3, 2)
        self.log_std = nn.Parameter(torch.full((2,), -1.0))

    def forward(self, obs):
        mu = self.mean(obs)
        std = self.log_std.exp().expand_as(mu)
        return torch.normal(mu, std)  # BUG
        # FIX return mu + std * torch.randn_like(mu)

actor = Actor()
opt = torch.optim.Adam(actor.parameters(), 0.05)
w0 = actor.mean.weight.detach().clone()
# %% gradcheck
for episode in range(20):
    obs = torch.randn(32, 3)
    reward = -(actor(obs) + obs[:, :2]).pow(2).sum(1)
    opt.zero_grad()
    (-reward.mean()).backward()
    opt.step()
# %% verify
assert not torch.equal(w0, actor.mean.weight)
