# Box centres are turned into pixels by writing into the output of the sigmoid.
# expect: inplace-modified
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, x, stride=8):
        pred = torch.sigmoid(self.conv(x))
        pred[:, :2] *= stride  # BUG
        # FIX pred = torch.cat([pred[:, :2] * stride, pred[:, 2:]], 1)
        return pred

head = Head()
opt = torch.optim.SGD(head.parameters(), 0.01)
x, target = torch.randn(2, 3, 6, 6), torch.rand(2, 4, 4, 4)
# %% gradcheck
loss = F.smooth_l1_loss(head(x), target)
loss += 1e-4 * head.conv.weight.pow(2).sum()
loss.backward()
opt.step()
# %% verify
assert head.conv.weight.grad is not None
