# After pruning, layer.weight is the product of a parameter and a mask. The importance scores find no gradient there.
# expect: non-leaf
# %%
import torch
from torch import nn
from torch.nn.utils import prune

model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 2))
layers = [model[0], model[2]]
x, y = torch.randn(24, 6), torch.randint(2, (24,))
# %% gradcheck
for layer in layers:
    prune.l1_unstructured(layer, "weight", amount=0.3)  # BLAME
nn.functional.cross_entropy(model(x), y).backward()
importance = []
for layer in layers:
    slope = layer.weight.grad  # BUG
    # FIX slope = layer.weight_orig.grad
    importance.append((slope * layer.weight.detach()).abs())  # BLAME
# %% verify
assert all(score.sum() > 0 for score in importance)
