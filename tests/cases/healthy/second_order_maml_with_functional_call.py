# MAML adapts computed copies of the weights and differentiates through the adaptation.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call

net = nn.Sequential(nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 1))
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
# %% gradcheck
for step in range(6):
    optimizer.zero_grad()
    for slope in (0.5, 1.5):
        support, query = torch.randn(2, 8, 1)
        fast = dict(net.named_parameters())
        for inner in range(2):
            loss = F.mse_loss(functional_call(net, fast, support), slope * support)
            grads = torch.autograd.grad(loss, list(fast.values()), create_graph=True)
            fast = {name: p - 0.05 * g for (name, p), g in zip(fast.items(), grads)}
        F.mse_loss(functional_call(net, fast, query), slope * query).backward()
    optimizer.step()
# %% verify
assert all(p.grad.any() for p in net.parameters())
