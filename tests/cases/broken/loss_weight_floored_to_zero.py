# A loss weight is meant to be a half, but floor division makes it 0. The second head's gradient is exactly zero.
# expect: zero-gradient
# names: boxes.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn

net = nn.ModuleDict({"body": nn.Linear(6, 8), "classes": nn.Linear(8, 2), "boxes": nn.Linear(8, 4)})
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
box_weight = 1 // 2  # BUG
# FIX box_weight = 1 / 2
# %% gradcheck
for x in torch.randn(12, 16, 6):
    hidden = net.body(x).relu()
    box_loss = box_weight * F.l1_loss(net.boxes(hidden), x[:, :4])  # BLAME
    optimizer.zero_grad()
    (F.cross_entropy(net.classes(hidden), (x[:, 5] > 0).long()) + box_loss).backward()
    optimizer.step()
# %% verify
assert net.boxes.weight.grad.any()
