# Momentum without extra state: after each step the gradients are scaled down instead of cleared.
# expect: healthy
# %%
import torch
from torch import nn

model, x = nn.Linear(4, 1), torch.randn(32, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
losses = []
# %% gradcheck
for step in range(20):
    loss = (model(x) - x[:, :1]).square().mean()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        for p in model.parameters():
            p.grad *= 0.85
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
