# The criterion owns class proxies that should be learned along with the network. They stay random.
# expect: not-optimized
# names: proxies
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

class ProxyLoss(nn.Module):
    def __init__(self, classes, dim):
        super().__init__()
        self.proxies = nn.Parameter(torch.randn(classes, dim))  # BLAME

    def forward(self, emb, y):
        return F.cross_entropy(-(emb[:, None] - self.proxies).pow(2).sum(-1), y)

def train_epoch(net, criterion, opt, loader):
    for x, y in loader:
        opt.zero_grad()
        criterion(net(x), y).backward()
        opt.step()  # BLAME

net, criterion = nn.Sequential(nn.Linear(9, 12), nn.ReLU(), nn.Linear(12, 4)), ProxyLoss(3, 4)
loader = DataLoader(TensorDataset(torch.randn(36, 9), torch.randint(3, (36,))), 12)
opt = torch.optim.Adam(net.parameters(), 1e-2)  # BUG
# FIX opt = torch.optim.Adam([*net.parameters(), *criterion.parameters()], 1e-2)
p0 = criterion.proxies.detach().clone()
# %% gradcheck
for epoch in range(4):
    train_epoch(net, criterion, opt, loader)
# %% verify
assert not torch.equal(p0, criterion.proxies)
