# The straight-through trick has its two sides swapped, so the quantised value passes nothing to the encoder.
# expect: graph-cut zero-gradient
# names: encoder.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.ModuleDict({"encoder": nn.Linear(6, 3), "decoder": nn.Linear(3, 6)})
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def binarise(soft):
    hard = (soft > 0.5).to(soft.dtype)  # BLAME
    return hard + (soft - hard).detach()  # BUG
    # FIX return soft + (hard - soft).detach()


# %% gradcheck
for x in torch.randn(6, 16, 6):
    optimizer.zero_grad()
    F.mse_loss(model.decoder(binarise(model.encoder(x).sigmoid())), x).backward()
    optimizer.step()
# %% verify
assert model.encoder.weight.grad is not None
