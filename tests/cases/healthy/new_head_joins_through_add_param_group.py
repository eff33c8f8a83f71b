# Training goes on from an earlier cell with a wider head, which copies the old rows and joins the existing optimizer.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(96, 6)
y = X[:, :4].argmax(1)
net = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 2))
opt = torch.optim.Adam(net.parameters(), lr=0.02)

def train(x, target, steps):
    for _ in range(steps):
        opt.zero_grad()
        F.cross_entropy(net(x), target).backward()
        opt.step()

train(X[y < 2], y[y < 2], 10)
# %% gradcheck
old = net[2]
net[2] = nn.Linear(16, 4)
net[2].weight.data[:2] = old.weight.data
net[2].bias.data[:2] = old.bias.data
opt.add_param_group({"params": net[2].parameters(), "lr": 0.05})
train(X, y, 30)
# %% verify
assert (net(X).argmax(1) == y).float().mean() > 0.9
