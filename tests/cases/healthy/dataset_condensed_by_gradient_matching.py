# Dataset condensation. Throwaway networks supply gradients to be matched; only the synthetic examples are ever optimised.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

labels = torch.arange(180) % 3
real = 2.5 * torch.eye(3, 5)[labels] + 0.7 * torch.randn(180, 5)
synthetic = torch.randn(3, 5).mul_(0.1).requires_grad_()
optimizer = torch.optim.Adam([synthetic], lr=0.1)
# %% gradcheck
for _ in range(80):
    net = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 3))
    weights = list(net.parameters())
    wanted = [g.detach() for g in torch.autograd.grad(F.cross_entropy(net(real), labels), weights)]
    got = torch.autograd.grad(F.cross_entropy(net(synthetic), torch.arange(3)), weights, create_graph=True)
    distance = sum((g - w).square().sum() for g, w in zip(got, wanted))
    optimizer.zero_grad()
    distance.backward()
    optimizer.step()
# %% verify
assert (torch.cdist(real, synthetic).argmin(1) == labels).float().mean() > 0.93
