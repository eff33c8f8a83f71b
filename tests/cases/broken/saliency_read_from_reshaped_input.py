# The image requires grad and is then given a batch axis under the same name. Its .grad is None.
# expect: non-leaf
# %%
import torch
from torch import nn

model = nn.Sequential(nn.Flatten(), nn.Linear(25, 8), nn.Tanh(), nn.Linear(8, 3)).requires_grad_(False)
# %% gradcheck
image = torch.rand(5, 5, requires_grad=True)
image = image.unsqueeze(0)  # BUG
# FIX image = image.detach().unsqueeze(0).requires_grad_()
scores = model(image)
scores[0, scores.argmax().item()].backward()
saliency = image.grad.abs()[0]
# %% verify
assert saliency.shape == (5, 5)
