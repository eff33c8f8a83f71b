# The loss is summed over all pixels with a learning rate chosen for their mean. Every step overshoots further.
# expect: exploding-gradient
# line: optional
# %%
import torch
from torch import nn

model = nn.Conv2d(1, 1, 3, padding=1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)  # BLAME
criterion = nn.MSELoss(reduction="sum")  # BUG
# FIX criterion = nn.MSELoss()
clean = torch.randn(4, 1, 8, 8)
noisy = clean + 0.2 * torch.randn_like(clean)
losses = []
# %% gradcheck
for step in range(12):
    optimizer.zero_grad()
    loss = criterion(model(noisy), clean)  # BLAME
    loss.backward()
    optimizer.step()  # BLAME
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
