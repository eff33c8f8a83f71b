# A hand-written update clips the gradients and never zeroes them, so each step follows a running sum.
# expect: stale-gradient
# line: optional
# %%
import torch
from torch import nn

model, x = nn.Linear(2, 1), torch.randn(50, 2)
y = x @ torch.tensor([[2.0], [-1.0]])
losses = []
# %% gradcheck
for step in range(40):
    loss = (model(x) - y).square().mean()
    loss.backward()  # BLAME
    nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    with torch.no_grad():
        for p in model.parameters():
            p -= 0.1 * p.grad  # BLAME
    # FIX model.zero_grad()
    losses.append(loss.item())
# %% verify
assert max(losses[-8:]) < 0.01
