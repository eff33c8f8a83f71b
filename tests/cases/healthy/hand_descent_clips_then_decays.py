# Momentum by hand: the gradients are clipped, used, and then scaled down instead of cleared.
# expect: healthy
# %%
import torch
from torch import nn

model, x = nn.Linear(4, 1), torch.randn(32, 4)
losses = []
# %% gradcheck
for step in range(20):
    loss = (model(x) - x[:, :1]).square().mean()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    with torch.no_grad():
        for p in model.parameters():
            p -= 0.02 * p.grad
            p.grad *= 0.85
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
