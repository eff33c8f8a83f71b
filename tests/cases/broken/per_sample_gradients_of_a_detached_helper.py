# Input gradients from vmap(grad) are all zero: the scoring helper was written for evaluation.
# expect: grad-disabled
# %%
import torch
from torch import nn
from torch.func import grad, vmap

model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
samples = torch.randn(10, 3)


@torch.no_grad()  # BUG
def score(sample):
    return model(sample).squeeze()


# %% gradcheck
saliency = vmap(grad(score))(samples)
# %% verify
assert saliency.abs().sum() > 0
