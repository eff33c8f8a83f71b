# SynFlow pruning. Ones pass through the absolute weights, giving huge gradients that only rank connections; nothing is stepped.
# expect: healthy
# %%
import copy

import torch
from torch import nn

model = nn.Sequential(*[m for _ in range(12) for m in (nn.Linear(32, 32, bias=False), nn.ReLU())])
for weight in model.parameters():
    nn.init.kaiming_normal_(weight)
masks = [torch.ones_like(w, dtype=torch.bool) for w in model.parameters()]
# %% gradcheck
probe = copy.deepcopy(model).double()
for w in probe.parameters():
    w.data.abs_()
flows = []
for round_ in range(1, 21):
    flow = probe(torch.ones(1, 32, dtype=torch.double)).sum()
    flow.backward()
    flows.append(flow.item())
    scores = [(w.grad * w).detach() for w in probe.parameters()]
    probe.zero_grad()
    threshold = torch.cat([s.flatten() for s in scores]).quantile(1 - 0.1 ** (round_ / 20))
    for w, mask, score in zip(probe.parameters(), masks, scores):
        mask &= score > threshold
        w.data.mul_(mask)
# %% verify
assert flows[0] > 1e9 and all(mask.any() for mask in masks)
assert abs(torch.stack(masks).float().mean() - 0.1) < 0.01
assert all(abs(s.sum().item() / flows[-1] - 1) < 1e-9 for s in scores)
