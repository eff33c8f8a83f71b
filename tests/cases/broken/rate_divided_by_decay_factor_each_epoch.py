# The hand-made schedule divides by the decay factor. Training starts well and then blows up.
# expect: exploding-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

def adjust_learning_rate(optimizer, epoch):
    for group in optimizer.param_groups:
        group["lr"] = 0.1 / 0.5**epoch  # BUG
        # FIX group["lr"] = 0.1 * 0.5**epoch

X = torch.randn(96, 3)
y = X.sum(1, keepdim=True) + 0.1 * torch.randn(96, 1)
model = nn.Linear(3, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
history = []
# %% gradcheck
for epoch in range(8):
    adjust_learning_rate(opt, epoch)  # BLAME
    for xb, yb in zip(X.split(24), y.split(24)):
        opt.zero_grad()
        loss = F.mse_loss(model(xb), yb)
        loss.backward()  # BLAME
        opt.step()  # BLAME
    history.append(loss.item())
# %% verify
assert history[-1] < 0.5
