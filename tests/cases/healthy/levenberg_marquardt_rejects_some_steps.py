# Levenberg-Marquardt fits a damped wave with forward-mode Jacobians. Steps that raise the error are rejected, leaving the weights as they were.
# expect: healthy
# %%
import torch
from torch import nn

t = torch.linspace(0, 4, 60, dtype=torch.float64)
truth = torch.tensor([2.0, 0.6, 3.0], dtype=torch.float64)


def wave(p):
    return p[0] * torch.exp(-p[1] * t) * torch.cos(p[2] * t)


data = wave(truth) + 0.01 * torch.randn_like(t)
theta = nn.Parameter(torch.tensor([0.5, 1.5, 1.5], dtype=torch.float64))
# %% gradcheck
damping, rejected = 1e-4, 0
for _ in range(30):
    residual = wave(theta) - data
    J = torch.func.jacfwd(wave)(theta).detach()
    move = torch.linalg.solve(J.T @ J + damping * torch.eye(3), J.T @ residual.detach())
    with torch.no_grad():
        if (wave(theta - move) - data).norm() < residual.norm():
            theta -= move
            damping /= 3
        else:
            damping *= 5
            rejected += 1
# %% verify
assert torch.allclose(theta.abs(), truth, atol=0.03) and rejected > 0
