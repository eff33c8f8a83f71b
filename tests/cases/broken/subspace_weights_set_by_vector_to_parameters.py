# A network is trained in a random low-dimensional subspace. The coordinates stay at zero.
# expect: graph-cut
# %%
import torch
from torch import nn
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector, vector_to_parameters

net = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
origin = parameters_to_vector(net.parameters()).detach()
basis = torch.randn(len(origin), 8) / 6
coordinates = nn.Parameter(torch.zeros(8))
optimizer = torch.optim.Adam([coordinates], lr=5e-2)
x, y = torch.randn(24, 4), torch.randn(24, 1)


def predict(flat, x):
    vector_to_parameters(flat, net.parameters())  # BUG
    return net(x)  # BUG
    # FIX pieces = flat.split([p.numel() for p in net.parameters()])
    # FIX weights = {name: piece.view_as(p) for (name, p), piece in zip(net.named_parameters(), pieces)}
    # FIX return functional_call(net, weights, (x,))


# %% gradcheck
for step in range(6):
    optimizer.zero_grad()
    net.zero_grad()
    loss = nn.functional.mse_loss(predict(origin + basis @ coordinates, x), y)
    loss.backward()
    optimizer.step()
# %% verify
assert coordinates.abs().sum() > 0
