# A cycle term shrinks the upscaled picture with Pillow. The loss is printed, but its weight changes nothing.
# expect: graph-cut
# needs: PIL
# %%
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

small = torch.rand(4, 1, 6, 6)
upscaler = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.PixelShuffle(2))
optimizer = torch.optim.Adam(upscaler.parameters(), lr=2e-2)


def shrink(batch):
    pictures = [Image.fromarray(plane[0].detach().numpy()) for plane in batch]  # BUG
    resized = [np.array(picture.resize((6, 6), Image.BILINEAR)) for picture in pictures]  # BUG
    return torch.from_numpy(np.stack(resized)).unsqueeze(1)  # BUG
    # FIX return F.interpolate(batch, size=(6, 6), mode="bilinear", antialias=True)


# %% gradcheck
for step in range(10):
    large = upscaler(small)
    roughness = large.diff(dim=-1).square().mean() + large.diff(dim=-2).square().mean()
    cycle = F.mse_loss(shrink(large), small)
    optimizer.zero_grad()
    (cycle + 0.1 * roughness).backward()
    optimizer.step()
    preview = (large[0, 0].detach().clamp(0, 1) * 255).byte().numpy()
# %% verify
assert cycle.requires_grad
