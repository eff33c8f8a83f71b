# Twin critics step every time and the actor every third time. The actor's backward leaves gradients in a critic.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

actor = nn.Sequential(nn.Linear(3, 1), nn.Tanh())
critics = nn.ModuleList(nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1)) for _ in range(2))
targets = copy.deepcopy(critics)
opt_actor, opt_critics = torch.optim.Adam(actor.parameters()), torch.optim.Adam(critics.parameters())
# %% gradcheck
for step in range(10):
    now, following = torch.randn(16, 4), torch.randn(16, 3)
    future = torch.cat([following, actor(following)], 1)
    wanted = (-now[:, 3:].abs() + 0.9 * torch.min(*(q(future) for q in targets))).detach()
    opt_critics.zero_grad()
    sum(F.mse_loss(q(now), wanted) for q in critics).backward()
    opt_critics.step()
    if step % 3 == 2:
        opt_actor.zero_grad()
        (-critics[0](torch.cat([now[:, :3], actor(now[:, :3])], 1)).mean()).backward()
        opt_actor.step()
        for slow, fast in zip(targets.parameters(), critics.parameters()):
            slow.data.mul_(0.99).add_(fast.data, alpha=0.01)
# %% verify
assert actor[0].weight.grad.any() and targets[0][0].weight.grad is None
