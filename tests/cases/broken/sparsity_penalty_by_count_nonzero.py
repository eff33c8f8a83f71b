# An autoencoder is charged for each active unit. The codes are as dense with the charge as without it.
# expect: graph-cut
# %%
import torch
from torch import nn

encoder, decoder = nn.Sequential(nn.Linear(6, 16), nn.ReLU()), nn.Linear(16, 6)
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=1e-2)
data = torch.randn(48, 6)
log = []
# %% gradcheck
for batch in data.split(8):
    code = encoder(batch)
    error = (decoder(code) - batch).square().mean()
    activity = torch.count_nonzero(code, dim=1).float().mean()  # BUG
    # FIX activity = code.sum(dim=1).mean()
    optimizer.zero_grad()
    (error + 0.05 * activity).backward()
    optimizer.step()
    log.append((error.item(), (code > 0).float().mean().item()))
# %% verify
assert activity.requires_grad
