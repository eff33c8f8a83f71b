# Conflicting task gradients are projected apart and written to .grad, overwriting it, with no zero_grad anywhere.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, x = nn.Linear(4, 2, bias=False), torch.randn(32, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
history = []
# %% gradcheck
for step in range(10):
    out = model(x)
    tasks = [F.mse_loss(out.sum(1), x[:, 0]), F.mse_loss(out[:, 0], x[:, 1])]
    a, b = (torch.autograd.grad(task, model.weight, retain_graph=True)[0] for task in tasks)
    overlap = (a * b).sum().item()
    if overlap < 0:
        a = a - overlap / b.square().sum() * b
    model.weight.grad = a + b
    optimizer.step()
    history.append(sum(tasks).item())
# %% verify
assert history[-1] < history[0]
