# Private SGD: vmap(grad) works on detached weights, and the clipped mean is assigned to .grad. No backward runs.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad, vmap

model, x = nn.Linear(4, 2), torch.randn(32, 4)
y = (x[:, 0] > 0).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
before = F.cross_entropy(model(x), y).item()


def sample_loss(params, sample, label):
    return F.cross_entropy(functional_call(model, params, sample[None]), label[None])


# %% gradcheck
for step in range(8):
    params = {name: p.detach() for name, p in model.named_parameters()}
    grads = vmap(grad(sample_loss), in_dims=(None, 0, 0))(params, x, y)
    norms = torch.cat([g.flatten(1) for g in grads.values()], 1).norm(dim=1).clamp(min=1)
    for name, p in model.named_parameters():
        p.grad = torch.einsum("b,b...->...", 1 / norms, grads[name]) / 32 + 0.01 * torch.randn_like(p)
    optimizer.step()
# %% verify
assert F.cross_entropy(model(x), y) < before
