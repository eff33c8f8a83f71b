# Forces are taken as the derivative of an energy, but the positions require grad only after the forward pass.
# expect: frozen unused-parameter
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

energy = nn.Sequential(nn.Linear(3, 12), nn.Tanh(), nn.Linear(12, 1, bias=False))
optimizer = torch.optim.Adam(energy.parameters(), lr=0.01)
# %% gradcheck
for step in range(4):
    positions = torch.randn(16, 3)
    # FIX positions.requires_grad_()
    total = energy(positions).sum()  # BLAME
    positions.requires_grad = True  # BUG
    forces = -torch.autograd.grad(total, positions, create_graph=True)[0]  # BLAME
    optimizer.zero_grad()
    F.mse_loss(forces, -positions.detach()).backward()
    optimizer.step()
# %% verify
assert energy[0].weight.grad.any()
