# Gradients are accumulated over eight batches, but an epoch has only five and the counter restarts. No step is ever taken.
# expect: no-update not-optimized
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

ACCUM = 8
X = torch.randn(40, 6)
loader = DataLoader(TensorDataset(X, X[:, :1] * 2), batch_size=8)
model = nn.Linear(6, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
w0 = model.weight.detach().clone()

def train_one_epoch():
    opt.zero_grad()  # BLAME
    for i, (x, y) in enumerate(loader):
        (F.mse_loss(model(x), y) / ACCUM).backward()  # BLAME
        if (i + 1) % ACCUM == 0:  # BUG
        # FIX if (i + 1) % ACCUM == 0 or i + 1 == len(loader):
            opt.step()
            opt.zero_grad()
# %% gradcheck
for epoch in range(6):
    train_one_epoch()
    with torch.no_grad():
        print(F.mse_loss(model(X), X[:, :1] * 2))
# %% verify
assert not torch.equal(w0, model.weight)
