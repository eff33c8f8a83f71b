# An autoencoder trains while a linear probe reads its detached code. Both losses are added up.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

net = nn.ModuleDict({"encode": nn.Linear(6, 3), "decode": nn.Linear(3, 6), "probe": nn.Linear(3, 2)})
optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
# %% gradcheck
for x in torch.randn(10, 24, 6):
    code = net.encode(x)
    loss = F.mse_loss(net.decode(code), x) + F.cross_entropy(net.probe(code.detach()), (x[:, 0] > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert all(p.grad.any() for p in net.parameters())
