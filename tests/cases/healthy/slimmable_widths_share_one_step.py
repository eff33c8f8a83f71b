# A slimmable network sums gradients from three widths before each step. Narrow widths imitate the detached full-width output.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Slimmable(nn.Module):
    widths = (8, 16, 32)

    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(6, 32, bias=False), nn.Linear(32, 3)
        self.norms = nn.ModuleDict({str(w): nn.BatchNorm1d(w) for w in self.widths})

    def forward(self, x, width):
        h = self.norms[str(width)](F.linear(x, self.up.weight[:width])).relu_()
        return F.linear(h, self.down.weight[:, :width], self.down.bias)


net = Slimmable()
X = torch.randn(160, 6)
y = X[:, 3:].argmax(1)
sgd = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9, nesterov=True)
# %% gradcheck
for epoch in range(10):
    for xb, yb in zip(X.split(40), y.split(40)):
        sgd.zero_grad()
        full = net(xb, 32)
        F.cross_entropy(full, yb).backward()
        soft = full.detach().softmax(1)
        for width in (16, 8):
            F.cross_entropy(net(xb, width), soft).backward()
        sgd.step()
# %% verify
net.eval()
assert all((net(X, w).argmax(1) == y).float().mean() > 0.88 for w in net.widths)
