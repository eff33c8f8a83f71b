# Segmentation with soft Dice plus BCE on the pixels that a threshold gets wrong. The hard Dice is only logged.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

images = torch.randn(6, 1, 8, 8)
masks = (F.avg_pool2d(images, 3, 1, 1) > 0).float()
net = nn.Conv2d(1, 1, 3, padding=1)
opt = torch.optim.Adam(net.parameters(), lr=0.1)

def dice(a, b):
    return (2 * (a * b).sum() + 1) / (a.sum() + b.sum() + 1)
# %% gradcheck
for _ in range(25):
    logits = net(images)
    probs = logits.sigmoid()
    hard = (probs > 0.5).float()
    weight = 1 + 2 * (hard - masks).abs()
    loss = F.binary_cross_entropy_with_logits(logits, masks, weight) + 1 - dice(probs, masks)
    opt.zero_grad()
    loss.backward()
    opt.step()
    score = dice(hard, masks).item()
# %% verify
assert score > 0.9
