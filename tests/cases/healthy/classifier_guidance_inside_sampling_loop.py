# Guided sampling takes a classifier's input gradient under enable_grad inside a no_grad loop. No weight is meant to move.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

classifier = nn.Sequential(nn.Linear(2, 16), nn.SiLU(), nn.Linear(16, 2))
optimizer = torch.optim.Adam(classifier.parameters(), lr=2e-2)
for _ in range(50):
    points = torch.randn(64, 2)
    optimizer.zero_grad()
    F.cross_entropy(classifier(points), (points.sum(1) > 0).long()).backward()
    optimizer.step()
classifier.eval()
trained = [p.detach().clone() for p in classifier.parameters()]


def guidance(x, label):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(classifier(x).log_softmax(1)[:, label].sum(), x)[0]


@torch.no_grad()
def sample(label, steps=40):
    x = torch.randn(200, 2)
    for beta in torch.linspace(0.1, 0.005, steps):
        x += beta * (-0.5 * x + guidance(x, label)) + beta.sqrt() * torch.randn_like(x)
    return x


# %% gradcheck
positives, negatives = sample(1), sample(0)
# %% verify
assert (positives.sum(1) > 0).float().mean() > 0.9 and (negatives.sum(1) < 0).float().mean() > 0.9
assert all(torch.equal(a, b) for a, b in zip(trained, classifier.parameters()))
