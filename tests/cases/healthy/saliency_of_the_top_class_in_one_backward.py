# A saliency map: one backward from the winning score of a frozen network to its input.
# expect: healthy
# %%
import torch
from torch import nn

net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(2), nn.Flatten(), nn.Linear(16, 5)).eval()
for p in net.parameters():
    p.requires_grad = False
image = torch.rand(1, 3, 10, 10)
# %% gradcheck
image.requires_grad_()
scores = net(image)
scores[0, scores.argmax()].backward()
saliency, _ = image.grad.data.abs().max(dim=1)
# %% verify
assert saliency.shape == (1, 10, 10) and saliency.max() > 0
assert torch.allclose(image.grad, torch.func.grad(lambda x: net(x).max())(image.detach()))
