# A gamma curve replaces unsafe inputs before the power as well as after it, so both branches have finite slopes.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(64, 1)
gain, gamma = nn.Parameter(torch.tensor(0.6)), nn.Parameter(torch.tensor(0.9))

def curve(v, power):
    positive = v > 0.01
    safe = torch.where(positive, v, torch.ones_like(v))
    return torch.where(positive, safe**power, v)

target = curve(1.2 * X, 0.45)
opt = torch.optim.SGD([gain, gamma], lr=0.3)
# %% gradcheck
for _ in range(50):
    opt.zero_grad()
    F.mse_loss(curve(gain * X, gamma), target).backward()
    opt.step()
# %% verify
assert abs(gain - 1.2) < 0.05 and abs(gamma - 0.45) < 0.05
