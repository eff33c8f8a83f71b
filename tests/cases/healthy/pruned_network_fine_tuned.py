# After pruning, weight is a computed tensor and most entries of the real parameter get exactly zero gradient.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune

model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))
prune.l1_unstructured(model[0], "weight", amount=0.9)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
# %% gradcheck
for x in torch.randn(8, 32, 8):
    optimizer.zero_grad()
    F.cross_entropy(model(x), (x.sum(1) > 0).long()).backward()
    optimizer.step()
print(f"sparsity {(model[0].weight == 0).float().mean().item():.0%}")
# %% verify
assert model[0].weight_orig.grad.any() and not model[0].weight.is_leaf
