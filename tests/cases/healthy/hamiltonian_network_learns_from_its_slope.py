# A Hamiltonian network is trained on its input gradient alone. The energy's constant offset cannot matter, so that bias gets no gradient.
# expect: healthy
# %%
import torch
from torch import nn

energy = nn.Sequential(nn.Linear(2, 32), nn.Softplus(), nn.Linear(32, 1))
phase = (torch.rand(128, 2) * 2 - 1).requires_grad_()
J = torch.tensor([[0.0, -1.0], [1.0, 0.0]])
observed = phase.detach() @ J
optimizer = torch.optim.Adam(energy.parameters(), lr=3e-2)
# %% gradcheck
for step in range(120):
    (slope,) = torch.autograd.grad(energy(phase).sum(), phase, create_graph=True)
    loss = (slope @ J - observed).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert loss < 5e-3
assert energy[2].bias.grad is None or not energy[2].bias.grad.any()
