# Twenty highway layers with sigmoid gates biased to carry their input train well.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

class Highway(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.gate = nn.Linear(10, 10), nn.Linear(10, 10)
        self.gate.bias.data.fill_(-3)

    def forward(self, x):
        t = self.gate(x).sigmoid()
        return t * self.body(x).sigmoid() + (1 - t) * x

net = nn.Sequential(nn.Linear(5, 10), *[Highway() for _ in range(20)], nn.Linear(10, 3))
X = torch.randn(64, 5)
y = X[:, :3].argmax(1)
opt = torch.optim.Adam(net.parameters(), lr=0.03)
# %% gradcheck
for _ in range(25):
    opt.zero_grad()
    loss = F.cross_entropy(net(X), y)
    loss.backward()
    opt.step()
# %% verify
assert loss < 0.3 and net[0].weight.grad.norm() > 1e-3
