# Displacements in metres make every gradient tiny. Adam, with a matching epsilon, fits them anyway.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

net, load = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)), torch.linspace(-1, 1, 24)[:, None]
optimizer = torch.optim.Adam(net.parameters(), lr=0.03, eps=1e-20)
losses = []
# %% gradcheck
for step in range(30):
    loss = F.mse_loss(1e-6 * net(load), 1e-6 * load)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < 0.2 * losses[0]
