# A frozen feature network sees the target under no_grad and the prediction with gradients, through forward hooks.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

features = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 5)).eval().requires_grad_(False)
taps = {}
for i in (1, 3):
    features[i].register_forward_hook(lambda m, args, out, i=i: taps.__setitem__(i, out))
net = nn.Conv2d(1, 1, 3, padding=1)
opt = torch.optim.Adam(net.parameters(), lr=0.05)
clean = torch.randn(8, 1, 8, 8)
losses = []
# %% gradcheck
for _ in range(25):
    with torch.no_grad():
        features(clean)
    wanted = dict(taps)
    features(net(clean + 0.1 * torch.randn_like(clean)))
    loss = sum(F.mse_loss(taps[i], wanted[i]) for i in wanted)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < 0.3 * losses[0]
