# A one-step flow model. Its regression target holds the network's own time derivative, found by jvp and then detached.
# expect: healthy
# %%
import torch
from torch import nn

net = nn.Sequential(nn.Linear(4, 48), nn.SiLU(), nn.Linear(48, 2))
optimizer = torch.optim.Adam(net.parameters(), lr=1e-2)
centre = torch.tensor([2.0, -1.0])


def velocity(z, r, t):
    return net(torch.cat([z, t - r, t], 1))


# %% gradcheck
for _ in range(150):
    x, noise = centre + 0.4 * torch.randn(96, 2), torch.randn(96, 2)
    r, t = torch.rand(96, 2).sort(1).values.split(1, 1)
    r = torch.where(torch.rand(96, 1) < 0.5, t, r)
    z, v = (1 - t) * x + t * noise, noise - x
    u, du = torch.func.jvp(velocity, (z, r, t), (v, torch.zeros_like(r), torch.ones_like(t)))
    error = (u - (v - (t - r) * du).detach()).square().sum(1)
    loss = (error / (error.detach() + 1).sqrt()).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
noise = torch.randn(500, 2)
samples = noise - velocity(noise, torch.zeros(500, 1), torch.ones(500, 1))
assert (samples.mean(0) - centre).norm() < 0.4 and samples.std(0).max() < 0.7
