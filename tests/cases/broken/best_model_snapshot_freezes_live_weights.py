# An early-stopping helper keeps a shallow copy of the best model and freezes it. The second epoch raises.
# expect: frozen
# %%
import copy
import torch
import torch.nn as nn
import torch.nn.functional as F

class EarlyStopping:
    def __init__(self, patience=3):
        self.best, self.patience, self.bad = float("inf"), patience, 0

    def __call__(self, val_loss, model):
        self.bad += 1
        if val_loss < self.best:
            self.best, self.bad = val_loss, 0
            self.best_model = copy.copy(model)  # BUG
            # FIX self.best_model = copy.deepcopy(model)
            self.best_model.requires_grad_(False)  # BLAME
        return self.bad >= self.patience

X = torch.randn(80, 3)
y = X.prod(1, keepdim=True) + X[:, :1]
model = nn.Sequential(nn.Linear(3, 16), nn.SiLU(), nn.Linear(16, 1))
opt = torch.optim.Adam(model.parameters(), 0.01)
stop, history = EarlyStopping(), []
# %% gradcheck
for epoch in range(6):
    for xb, yb in zip(X[:60].split(20), y[:60].split(20)):
        opt.zero_grad()
        F.mse_loss(model(xb), yb).backward()
        opt.step()
    with torch.no_grad():
        history.append(F.mse_loss(model(X[60:]), y[60:]).item())
    if stop(history[-1], model):
        break
# %% verify
assert len(history) > 2
