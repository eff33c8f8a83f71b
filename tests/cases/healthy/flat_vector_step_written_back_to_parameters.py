# Descent on one flat vector: gradients come from autograd.grad and the result is written back with vector_to_parameters.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

net = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
X = torch.randn(40, 3)
y = X.sum(1, keepdim=True)
losses = []
# %% gradcheck
for _ in range(25):
    loss = F.mse_loss(net(X), y)
    g = torch.cat([g.flatten() for g in torch.autograd.grad(loss, net.parameters())])
    vector_to_parameters(parameters_to_vector(net.parameters()) - 0.1 * g, net.parameters())
    losses.append(loss.item())
# %% verify
assert losses[-1] < 0.1 * losses[0]
