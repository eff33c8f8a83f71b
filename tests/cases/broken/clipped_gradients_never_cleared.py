# Clipping writes to the gradients in every step, and hides that they are never cleared.
# expect: stale-gradient
# %%
import torch
from torch import nn

model, x = nn.Linear(4, 1), torch.randn(32, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, nesterov=True, foreach=True)
# %% gradcheck
for step in range(8):
    # FIX optimizer.zero_grad()
    loss = (model(x) - x[:, :1]).square().mean()
    left_over = model.bias.grad is not None
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()  # BLAME
# %% verify
assert not left_over
