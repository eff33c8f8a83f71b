# Hamiltonian Monte Carlo over a layer's weights. Gradients drive momenta, the loss does not fall, and rejected moves are undone.
# expect: healthy
# %%
import torch
from torch import nn

model = nn.Linear(2, 1, bias=False)
X = torch.randn(50, 2)
y = X @ torch.tensor([[1.0], [-0.5]]) + torch.randn(50, 1)
w = model.weight


def potential():
    w.grad = None
    energy = 0.5 * (model(X) - y).square().sum() + 0.5 * w.square().sum()
    energy.backward()
    return energy.item()


# %% gradcheck
draws, eps = [], 0.08
for _ in range(120):
    origin, momentum = w.detach().clone(), torch.randn_like(w)
    before = potential() + 0.5 * momentum.square().sum()
    for _ in range(3):
        momentum -= 0.5 * eps * w.grad
        w.data += eps * momentum
        energy = potential()
        momentum -= 0.5 * eps * w.grad
    if torch.rand(()).log() > before - energy - 0.5 * momentum.square().sum():
        w.data = origin
    draws.append(w.detach().clone())
# %% verify
covariance = torch.linalg.inv(X.T @ X + torch.eye(2))
kept = torch.cat(draws[20:])
assert torch.allclose(kept.mean(0), (covariance @ X.T @ y)[:, 0], atol=0.06)
assert torch.allclose(kept.std(0), covariance.diag().sqrt(), rtol=0.35)
