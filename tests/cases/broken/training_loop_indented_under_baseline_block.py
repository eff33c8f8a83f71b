# The loss before training is measured first, and the epochs ended up inside the same block.
# expect: grad-disabled
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

X = torch.randn(64, 7)
loader = DataLoader(TensorDataset(X, (X[:, 0] > 0).long()), batch_size=16, shuffle=True)
net = nn.Sequential(nn.Linear(7, 10), nn.ReLU(), nn.Linear(10, 2))
opt = torch.optim.SGD(net.parameters(), 0.2)

def mean_loss():
    return sum(F.cross_entropy(net(a), b).item() for a, b in loader) / len(loader)

def one_epoch():
    for a, b in loader:
        opt.zero_grad()
        F.cross_entropy(net(a), b).backward()
        opt.step()
# %% gradcheck
with torch.no_grad():  # BLAME
    history = [mean_loss()]
    print("untrained:", history[0])
    for epoch in range(4):  # BUG
        one_epoch()  # BUG
# FIX for epoch in range(4):
# FIX     one_epoch()
history.append(mean_loss())
# %% verify
assert history[-1] < history[0]
