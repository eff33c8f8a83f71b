# Grad-CAM is called from an evaluation function decorated with inference_mode, and autograd.grad raises.
# expect: grad-disabled
# %%
import torch
from torch import nn

features = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU())
head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))


def grad_cam(image):
    maps = features(image)  # BLAME
    score = head(maps).max()  # BLAME
    (slopes,) = torch.autograd.grad(score, maps)
    return (slopes.mean((2, 3), keepdim=True) * maps).sum(1).relu().detach()


@torch.inference_mode()  # BUG
def explain(images):  # BLAME
    return [grad_cam(image[None]) for image in images]  # BLAME


# %% gradcheck
heatmaps = explain(torch.rand(3, 1, 8, 8))  # BLAME
# %% verify
assert len(heatmaps) == 3
