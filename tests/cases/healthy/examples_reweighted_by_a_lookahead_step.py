# Learning to reweight noisy labels. A virtual step with all-zero example weights has zero gradient, yet its derivative ranks the examples.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(4, 2)
X, trusted = torch.randn(300, 4), torch.randn(80, 4)
truth, trusted_labels = (X[:, 0] > 0).long(), (trusted[:, 0] > 0).long()
noisy = torch.where(torch.rand(300) < 0.4, 1 - truth, truth)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
# %% gradcheck
for _ in range(150):
    rows = torch.randint(300, (64,))
    costs = F.cross_entropy(model(X[rows]), noisy[rows], reduction="none")
    eps = torch.zeros(64, requires_grad=True)
    grads = torch.autograd.grad(costs @ eps, list(model.parameters()), create_graph=True)
    ahead = [p - 0.1 * g for p, g in zip(model.parameters(), grads)]
    (harm,) = torch.autograd.grad(F.cross_entropy(F.linear(trusted, *ahead), trusted_labels), eps, retain_graph=True)
    weights = F.normalize((-harm).clamp(min=0), p=1, dim=0)
    optimizer.zero_grad()
    (costs @ weights).backward()
    optimizer.step()
# %% verify
assert (model(X).argmax(1) == truth).float().mean() > 0.88
