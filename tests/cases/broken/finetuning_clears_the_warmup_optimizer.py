# Stage two has a new optimizer for all layers, but the loop still clears through the one that holds only the head.
# expect: stale-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

body, head = nn.Sequential(nn.Linear(6, 12), nn.Tanh()), nn.Linear(12, 3)
x = torch.randn(45, 6)
y = x[:, :3].argmax(1)
opt = torch.optim.Adam(head.parameters(), 0.02)
body.requires_grad_(False)
for _ in range(5):
    opt.zero_grad()
    F.cross_entropy(head(body(x)), y).backward()
    opt.step()
# %% gradcheck
body.requires_grad_(True)
opt_ft = torch.optim.SGD([{"params": body.parameters(), "lr": 0.01}, {"params": head.parameters()}], lr=0.05)
for _ in range(12):
    opt.zero_grad()  # BUG
    # FIX opt_ft.zero_grad()
    loss = F.cross_entropy(head(body(x)), y)
    loss.backward()  # BLAME
    opt_ft.step()  # BLAME
# %% verify
(fresh,) = torch.autograd.grad(F.cross_entropy(head(body(x)), y), body[0].weight)
assert body[0].weight.grad.norm() < 2 * fresh.norm()
