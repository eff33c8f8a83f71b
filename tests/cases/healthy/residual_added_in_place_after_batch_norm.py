# The classic residual block adds in place after batch norm and applies an in-place ReLU. Its last gain starts at zero.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(4, 4, 3, padding=1, bias=False) for _ in range(2))
        self.bn1, self.bn2 = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
        self.relu = nn.ReLU(inplace=True)
        nn.init.zeros_(self.bn2.weight)

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += x
        return self.relu(out)

net = nn.Sequential(nn.Conv2d(1, 4, 3), Block(), Block(), nn.Flatten(), nn.Linear(64, 3))
X, y = torch.randn(12, 1, 6, 6), torch.arange(12) % 3
opt = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
# %% gradcheck
for _ in range(2):
    opt.zero_grad()
    F.cross_entropy(net(X), y).backward()
    opt.step()
# %% verify
assert all(p.grad.any() for p in net.parameters())
