# A detector turns centre and size into corners one box at a time. Classes are learnt, boxes never improve.
# expect: graph-cut
# names: box.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.kind, self.box = nn.Linear(6, 12), nn.Linear(12, 3), nn.Linear(12, 4)

    def forward(self, x):
        hidden = self.trunk(x).tanh()
        return self.kind(hidden), self.box(hidden).sigmoid()


def corners(box):
    x, y, w, h = box
    edges = [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
    return box.new_tensor(edges)  # BUG
    # FIX return torch.stack(edges)


images, kinds = torch.randn(6, 6), torch.randint(3, (6,))
truth = torch.rand(6, 4).sort(dim=1).values
model = Detector()
start = model.box.weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
# %% gradcheck
for step in range(5):
    logits, boxes = model(images)
    loss = F.cross_entropy(logits, kinds) + F.smooth_l1_loss(torch.stack([corners(b) for b in boxes]), truth)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model.box.weight)
