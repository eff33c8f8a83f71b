# Set prediction with Hungarian matching: objectness is learned, but the boxes never move.
# expect: graph-cut
# names: box.weight
# needs: scipy
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment

class SetPredictor(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(8, 24), nn.ReLU())
        self.box = nn.Linear(24, 5 * 4)
        self.obj = nn.Linear(24, 5)

    def forward(self, x):
        h = self.trunk(x)
        return self.box(h).view(5, 4).sigmoid(), self.obj(h)

def set_loss(boxes, scores, truth):
    cost = torch.cdist(boxes, truth, p=1)
    cost = cost.detach().cpu().numpy()  # BUG
    rows, cols = linear_sum_assignment(cost)  # BUG
    # FIX rows, cols = linear_sum_assignment(cost.detach().cpu().numpy())
    present = torch.zeros(5)
    present[rows] = 1
    return F.binary_cross_entropy_with_logits(scores, present) + 5 * cost[rows, cols].mean()  # BLAME

scenes = [torch.rand(2, 4) for _ in range(6)]
net = SetPredictor()
opt = torch.optim.AdamW(net.parameters(), 3e-3)
# %% gradcheck
for epoch in range(3):
    for truth in scenes:
        loss = set_loss(*net(truth.flatten()), truth)
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(epoch, loss.item())
# %% verify
assert net.box.weight.grad is not None
