# Only the image is optimised. The network still requires grad, so its unused gradients pile up harmlessly.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

features = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh()).eval()
content, style = torch.rand(2, 1, 8, 8)


def gram(maps):
    return maps.flatten(1) @ maps.flatten(1).T / 36


content_target, style_target = features(content).detach(), gram(features(style * 0.3)).detach()
image = content.clone().requires_grad_()
optimizer = torch.optim.Adam([image], lr=0.02)
losses = []
# %% gradcheck
for step in range(12):
    maps = features(image)
    loss = F.mse_loss(maps, content_target) + 100 * F.mse_loss(gram(maps), style_target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    image.data.clamp_(0, 1)
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
