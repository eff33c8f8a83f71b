# An earlier cell switched gradients off globally. A probe trains inside a function decorated with enable_grad.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

torch.set_grad_enabled(False)
encoder = nn.Sequential(nn.Linear(4, 16), nn.Tanh())
X = torch.randn(64, 4)
y = (X[:, 1] > 0).long()

@torch.enable_grad()
def train_probe(features):
    probe = nn.Linear(16, 2)
    opt = torch.optim.Adam(probe.parameters(), lr=0.1)
    for _ in range(20):
        opt.zero_grad()
        F.cross_entropy(probe(features), y).backward()
        opt.step()
    return probe
# %% gradcheck
features = encoder(X)
probe = train_probe(features)
accuracy = (probe(features).argmax(1) == y).float().mean()
# %% verify
torch.set_grad_enabled(True)
assert accuracy > 0.9
