# Adversarial training: an inner loop detaches, takes signs and clamps, then the model trains on the result.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def attack(x, y):
    delta = torch.zeros_like(x, requires_grad=True)
    for _ in range(3):
        F.cross_entropy(model(x + delta), y).backward()
        delta.data = (delta.data + 0.03 * delta.grad.sign()).clamp(-0.05, 0.05)
        delta.grad.zero_()
    return (x + delta).detach()


# %% gradcheck
for x in torch.randn(6, 24, 6):
    y = (x[:, 0] > 0).long()
    hard = attack(x, y)
    optimizer.zero_grad()
    F.cross_entropy(model(hard), y).backward()
    optimizer.step()
# %% verify
assert 0 < (hard - x).abs().max() < 0.051 and model[0].weight.grad.any()
