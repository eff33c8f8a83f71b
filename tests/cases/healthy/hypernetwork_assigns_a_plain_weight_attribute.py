# A hypernetwork's output is assigned as the weight of a layer whose own parameter was deleted.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

target = nn.Linear(4, 1, bias=False)
del target.weight
hyper = nn.Sequential(nn.Embedding(3, 6), nn.Linear(6, 4))
opt = torch.optim.Adam(hyper.parameters(), lr=0.04)
X, truth = torch.randn(32, 4), torch.randn(3, 4)
# %% gradcheck
for _ in range(50):
    opt.zero_grad()
    for task in range(3):
        target.weight = hyper(torch.tensor([task]))
        F.mse_loss(target(X)[:, 0], X @ truth[task]).backward()
    opt.step()
# %% verify
assert F.mse_loss(hyper(torch.arange(3)), truth) < 0.05
