# An ODE is solved without a graph. The adjoint is then walked backwards, one small backward call per time step, summing into .grad.
# expect: healthy
# %%
import torch
from torch import nn

field = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))
start = torch.randn(32, 2)
end = start @ torch.tensor([[0.6, 0.6], [-0.6, 0.6]])
optimizer = torch.optim.Adam(field.parameters(), lr=3e-2)
STEPS = 10


def loss_and_gradients():
    path = [start]
    with torch.no_grad():
        for _ in range(STEPS):
            path.append(path[-1] + field(path[-1]) / STEPS)
    miss = path.pop() - end
    adjoint = 2 * miss / miss.numel()
    for state in reversed(path):
        state = state.clone().requires_grad_()
        field(state).backward(adjoint / STEPS)
        adjoint = adjoint + state.grad
    return miss.square().mean().item()


# %% gradcheck
losses = []
for _ in range(40):
    optimizer.zero_grad()
    losses.append(loss_and_gradients())
    optimizer.step()
# %% verify
assert losses[-1] < 0.05 * losses[0]
optimizer.zero_grad()
loss_and_gradients()
z = start
for _ in range(STEPS):
    z = z + field(z) / STEPS
exact = torch.autograd.grad((z - end).square().mean(), list(field.parameters()))
assert all(torch.allclose(p.grad, g, atol=1e-5) for p, g in zip(field.parameters(), exact))
