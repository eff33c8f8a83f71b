# Momentum was typed as 9 instead of 0.9. The loss grows by orders of magnitude with every epoch.
# expect: exploding-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

X = torch.randn(60, 4)
y = X @ torch.randn(4, 1)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.02, momentum=9)  # BUG
# FIX opt = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
history = []
# %% gradcheck
for epoch in range(5):
    for xb, yb in zip(X.chunk(3), y.chunk(3)):
        loss = F.mse_loss(model(xb), yb)
        opt.zero_grad()
        loss.backward()  # BLAME
        opt.step()  # BLAME
        history.append(loss.item())
# %% verify
assert history[-1] < history[0]
