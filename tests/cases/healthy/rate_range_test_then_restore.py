# A learning-rate range test sweeps from far too small until the loss turns up. The weights are then restored and trained with one cycle.
# expect: healthy
# %%
import copy

import torch
from torch import nn

model = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 1))
X = torch.randn(128, 5)
y = X[:, :2].sum(1, keepdim=True)


def train_step(optimizer, scheduler):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(X), y)
    loss.backward()
    optimizer.step()
    scheduler.step()
    return loss.item()


# %% gradcheck
snapshot = copy.deepcopy(model.state_dict())
probe = torch.optim.SGD(model.parameters(), lr=1e-8)
ramp = torch.optim.lr_scheduler.ExponentialLR(probe, 1.4)
sweep = []
for _ in range(70):
    rate = ramp.get_last_lr()[0]
    sweep.append((train_step(probe, ramp), rate))
    if sweep[-1][0] > 4 * min(sweep)[0]:
        break
model.load_state_dict(snapshot)

optimizer = torch.optim.SGD(model.parameters(), lr=min(sweep)[1] / 10)
cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, min(sweep)[1] / 10, total_steps=60)
losses = [train_step(optimizer, cycle) for _ in range(60)]
# %% verify
assert len(sweep) < 70 and losses[0] == sweep[0][0]
assert losses[-1] < 0.05 * losses[0]
