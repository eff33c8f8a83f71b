# Random convolution features are computed once and detached, and a linear classifier trains on them.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

y = torch.arange(60) % 3
series = torch.sin(torch.arange(24.0) * (y[:, None] + 1) * 0.7 + 6 * torch.rand(60, 1))[:, None]
kernels = nn.Conv1d(1, 24, 7)
# %% gradcheck
features = kernels(series).relu().mean(-1).detach()
features = (features - features.mean(0)) / (features.std(0) + 1e-6)
classifier = nn.Linear(24, 3)
opt = torch.optim.SGD(classifier.parameters(), lr=0.1)
for epoch in range(6):
    for xb, yb in DataLoader(TensorDataset(features, y), batch_size=20, shuffle=True):
        opt.zero_grad()
        F.cross_entropy(classifier(xb), yb).backward()
        opt.step()
# %% verify
assert (classifier(features).argmax(1) == y).float().mean() > 0.9 and kernels.weight.grad is None
