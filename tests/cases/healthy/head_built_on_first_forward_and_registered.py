# A head is created during the first forward pass, once its width is known. The optimizer is built after a dry run.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv1d(1, 3, 3), None

    def forward(self, x):
        h = nn.Flatten()(nn.ReLU()(self.conv(x)))
        if self.head is None:
            self.head = nn.Linear(h.shape[1], 2)
        return self.head(h)

X = torch.randn(48, 1, 8)
y = (X.sum((1, 2)) > 0).long()
# %% gradcheck
net = Net()
print(net(X[:1]).shape)
opt = torch.optim.Adam(net.parameters(), lr=0.05)
for _ in range(30):
    opt.zero_grad()
    loss = F.cross_entropy(net(X), y)
    loss.backward()
    opt.step()
# %% verify
assert loss < 0.25 and len(opt.state) == 4
