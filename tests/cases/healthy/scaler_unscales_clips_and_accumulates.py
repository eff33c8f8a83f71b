# A loss scaler with two microbatches a step, unscaling before the clip. Scaled gradients are large but finite.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

net = nn.Sequential(nn.Linear(5, 12), nn.GELU(), nn.Linear(12, 1))
opt = torch.optim.AdamW(net.parameters(), lr=0.03)
scaler = torch.amp.GradScaler("cpu", init_scale=256.0, growth_interval=1)
X = torch.randn(32, 5)
y = X[:, :1]
start = F.mse_loss(net(X), y).item()
# %% gradcheck
for _ in range(15):
    for xb, yb in zip(X.chunk(2), y.chunk(2)):
        scaler.scale(F.mse_loss(net(xb), yb) / 2).backward()
    scaler.unscale_(opt)
    nn.utils.clip_grad_norm_(net.parameters(), 1.0)
    scaler.step(opt)
    scaler.update()
    opt.zero_grad(set_to_none=True)
# %% verify
assert F.mse_loss(net(X), y) < 0.3 * start and scaler.get_scale() == 2.0**23
