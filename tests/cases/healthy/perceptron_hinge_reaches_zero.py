# A hinge loss separates the data completely, after which the gradient is rightly zero.
# expect: healthy
# %%
import torch
from torch import nn

y = torch.arange(30) % 2 * 2.0 - 1
x = 0.3 * torch.randn(30, 2) + 2 * y[:, None]
model = nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
losses = []
# %% gradcheck
for step in range(25):
    loss = (1 - y * model(x).squeeze(1)).relu().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[0] > 0 and losses[-1] == 0
