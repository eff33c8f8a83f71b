# One function serves both phases, and the call that clears gradients sits in the wrong branch.
# expect: stale-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

def run(model, loader, opt, training):
    model.train(training)
    for x, y in loader:
        if not training:  # BUG
        # FIX if training:
            opt.zero_grad()  # BLAME
        with torch.set_grad_enabled(training):
            loss = F.mse_loss(model(x), y)
        if training:
            loss.backward()  # BLAME
            opt.step()  # BLAME
    return loss.item()

def make(n):
    x = torch.randn(n, 3)
    return DataLoader(TensorDataset(x, x.sum(1, keepdim=True)), 10)

train_dl, val_dl, model = make(200), make(10), nn.Linear(3, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
history = []
# %% gradcheck
for epoch in range(3):
    run(model, train_dl, opt, True)
    history.append(run(model, val_dl, opt, False))
# %% verify
assert history[-1] < 1e-5
