# Each parameter has its own optimizer, stepped and cleared from a hook, so .grad is None after every backward.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, x = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4)), torch.randn(32, 4)
optimizers = {p: torch.optim.Adam([p], lr=0.02) for p in model.parameters()}


def apply(p):
    optimizers[p].step()
    optimizers[p].zero_grad()


for p in model.parameters():
    p.register_post_accumulate_grad_hook(apply)
losses = []
# %% gradcheck
for step in range(10):
    loss = F.mse_loss(model(x), x)
    loss.backward()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0] and model[0].weight.grad is None
