# Elastic weight consolidation: backward passes with no step estimate the Fisher, and the penalty starts at zero.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
old, new = torch.randn(2, 12, 4)
# %% gradcheck
fisher = [torch.zeros_like(p) for p in model.parameters()]
for sample in old:
    model.zero_grad()
    F.cross_entropy(model(sample), (sample[0] > 0).long()).backward()
    for f, p in zip(fisher, model.parameters()):
        f += p.grad.data**2 / len(old)
anchors = [p.data.clone() for p in model.parameters()]
for step in range(8):
    penalty = sum((f * (p - a) ** 2).sum() for f, p, a in zip(fisher, model.parameters(), anchors))
    optimizer.zero_grad()
    (F.cross_entropy(model(new), (new[:, 1] > 0).long()) + 5 * penalty).backward()
    optimizer.step()
# %% verify
assert penalty > 0 and penalty.requires_grad
