# An episodic actor-critic subtracts value.item() from the return and trains the value head through its own loss.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

states = torch.tensor([[2.0, -2.0], [-2.0, 2.0]])
body, actor, critic = nn.Linear(2, 12), nn.Linear(12, 2), nn.Linear(12, 1)
opt = torch.optim.Adam(nn.ModuleList([body, actor, critic]).parameters(), lr=0.01)
# %% gradcheck
for episode in range(40):
    saved = []
    for t in range(8):
        side = torch.randint(2, ()).item()
        h = body(states[side]).relu()
        dist = torch.distributions.Categorical(actor(h).softmax(-1))
        action = dist.sample()
        saved.append((dist.log_prob(action), critic(h), float(action.item() == side)))
    policy_losses = [-logp * (R - value.item()) for logp, value, R in saved]
    value_losses = [F.smooth_l1_loss(value, torch.tensor([R])) for _, value, R in saved]
    opt.zero_grad()
    (torch.stack(policy_losses).sum() + torch.stack(value_losses).sum()).backward()
    opt.step()
# %% verify
assert actor(body(states).relu()).softmax(-1).diag().min() > 0.8 and critic.weight.grad.any()
