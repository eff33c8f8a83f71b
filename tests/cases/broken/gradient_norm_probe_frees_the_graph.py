# A diagnostic calls autograd.grad on the loss to log a norm, which frees the graph before the real backward.
# expect: graph-reused
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
norms = []
# %% gradcheck
for step, x in enumerate(torch.randn(6, 16, 4)):
    loss = F.mse_loss(model(x), x[:, :1])  # BLAME
    if step % 3 == 2:
        norms.append(torch.autograd.grad(loss, model[0].weight)[0].norm().item())  # BUG
        # FIX norms.append(torch.autograd.grad(loss, model[0].weight, retain_graph=True)[0].norm().item())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert len(norms) == 2
