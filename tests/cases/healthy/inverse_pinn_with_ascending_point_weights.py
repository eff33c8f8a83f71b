# A PINN recovers a decay rate. Collocation weights climb the loss by a flipped gradient, and the rate joins after a data-only start.
# expect: healthy
# %%
import torch
from torch import nn
from torch.func import jacrev, vmap

net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
log_rate = torch.zeros((), requires_grad=True)
attention = torch.zeros(24, 1, requires_grad=True)
grid = torch.linspace(0, 1, 24)[:, None]
times = grid[::3]
readings = torch.exp(-2 * times)
optimizer = torch.optim.Adam(
    [{"params": net.parameters()}, {"params": [log_rate, attention], "lr": 3e-2}], lr=2e-2
)
# %% gradcheck
for step in range(200):
    optimizer.zero_grad()
    loss = 20 * (net(times) - readings).square().mean()
    if step >= 60:
        residual = vmap(jacrev(net))(grid)[..., 0] + log_rate.exp() * net(grid)
        loss += (attention.sigmoid() * residual.square()).mean()
    loss.backward()
    if attention.grad is not None:
        attention.grad.neg_()
    optimizer.step()
# %% verify
assert abs(log_rate.exp().item() - 2) < 0.2
assert (attention > 0).all()
