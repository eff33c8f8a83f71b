# A contractive penalty uses autograd.functional.jacobian with its defaults, which return a constant.
# expect: graph-cut
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd.functional import jacobian

encoder, decoder = nn.Sequential(nn.Linear(4, 3), nn.Sigmoid()), nn.Linear(3, 4)
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.01)
# %% gradcheck
for x in torch.randn(4, 8, 4):
    slopes = jacobian(lambda v: encoder(v).sum(0), x)  # BUG
    # FIX slopes = jacobian(lambda v: encoder(v).sum(0), x, create_graph=True)
    loss = F.mse_loss(decoder(encoder(x)), x) + 0.1 * slopes.square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert slopes.requires_grad
