# Clipped per-sample gradients from vmap are stored in .grad, and the usual zero_grad line then wipes them.
# expect: no-update
# %%
import torch
from torch import nn
from torch.func import functional_call, grad, vmap

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
start = model[0].weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(4)]


def sample_loss(params, x, y):
    return (functional_call(model, params, (x,)) - y).square().sum()


def store_private_gradients(x, y):
    params = {name: p.detach() for name, p in model.named_parameters()}
    slopes = vmap(grad(sample_loss), in_dims=(None, 0, 0))(params, x, y)
    norms = torch.cat([g.flatten(1) for g in slopes.values()], dim=1).norm(dim=1)
    scale = 1 / norms.clamp(min=1)
    for name, p in model.named_parameters():
        p.grad = (torch.tensordot(scale, slopes[name], dims=1) + 0.1 * torch.randn_like(p)) / len(x)


# %% gradcheck
for x, y in batches:
    # FIX optimizer.zero_grad()
    store_private_gradients(x, y)
    optimizer.zero_grad()  # BUG
    optimizer.step()  # BLAME
# %% verify
assert not torch.equal(start, model[0].weight)
