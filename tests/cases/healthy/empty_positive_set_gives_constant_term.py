# A detector's box loss is a constant zero on batches with no objects, and a real loss on the others.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

body, objectness, boxes = nn.Linear(5, 8), nn.Linear(8, 1), nn.Linear(8, 4)
optimizer = torch.optim.Adam(nn.ModuleList([body, objectness, boxes]).parameters(), lr=0.01)
# %% gradcheck
for step, x in enumerate(torch.randn(12, 10, 5)):
    present = (x[:, 0] > 0) & (step % 4 == 3)
    hidden = body(x).relu()
    box_loss = F.smooth_l1_loss(boxes(hidden[present]), x[present, 1:]) if present.any() else x.new_zeros(())
    loss = F.binary_cross_entropy_with_logits(objectness(hidden)[:, 0], present.float()) + box_loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert boxes.weight.grad.any()
