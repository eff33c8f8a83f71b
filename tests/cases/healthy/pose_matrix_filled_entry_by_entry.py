# A rigid transform is assembled by writing functions of the angle and the shift into an identity matrix.
# expect: healthy
# %%
import math

import torch
import torch.nn.functional as F

points = torch.cat([torch.randn(30, 2), torch.ones(30, 1)], 1)
c, s = math.cos(0.7), math.sin(0.7)
target = points @ torch.tensor([[c, -s, 0.5], [s, c, -0.3], [0, 0, 1]]).T
angle, shift = torch.tensor(0.0, requires_grad=True), torch.zeros(2, requires_grad=True)
opt = torch.optim.SGD([angle, shift], lr=0.4)
# %% gradcheck
for _ in range(40):
    T = torch.eye(3)
    T[0, 0] = T[1, 1] = angle.cos()
    T[1, 0] = angle.sin()
    T[0, 1] = -angle.sin()
    T[:2, 2] = shift
    opt.zero_grad()
    F.mse_loss(points @ T.T, target).backward()
    opt.step()
# %% verify
assert abs(angle - 0.7) < 0.01 and abs(shift[0] - 0.5) < 0.01
