# A decay meant for every second epoch runs after every batch. The rate soon underflows and training stalls.
# expect: no-update
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

X = torch.randn(160, 8)
y = X @ torch.arange(8.0)[:, None]
model = nn.Linear(8, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.02)
sched = torch.optim.lr_scheduler.StepLR(opt, step_size=2, gamma=0.1)  # BLAME
history = []
# %% gradcheck
for epoch in range(4):
    for xb, yb in zip(X.split(4), y.split(4)):
        opt.zero_grad()
        F.mse_loss(model(xb), yb).backward()
        opt.step()  # BLAME
        sched.step()  # BUG
    # FIX sched.step()
    with torch.no_grad():
        history.append(F.mse_loss(model(X), y).item())
print(history)
# %% verify
assert history[-1] < 1
