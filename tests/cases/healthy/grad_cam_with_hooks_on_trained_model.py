# Grad-CAM takes detached activations and gradients from hooks. Weights collect gradients that nobody uses.
# expect: healthy
# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3)).eval()
seen = {}


def watch(module, inputs, output):
    seen["maps"] = output.detach()
    output.register_hook(lambda grad: seen.update(slopes=grad))


model[1].register_forward_hook(watch)
heatmaps = []
# %% gradcheck
for image in torch.rand(5, 1, 1, 6, 6):
    logits = model(image)
    logits.backward(F.one_hot(logits.argmax(1), 3).float())
    heatmaps.append((seen["slopes"].mean((2, 3), keepdim=True) * seen["maps"]).sum(1).relu().numpy())
# %% verify
assert np.stack(heatmaps).shape == (5, 1, 4, 4)
