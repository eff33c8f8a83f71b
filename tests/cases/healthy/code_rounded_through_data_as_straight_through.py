# An autoencoder rounds a clone of its code through .data, so the rounding is skipped in backward. Evaluation rounds for real.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(80, 2) @ torch.randn(2, 6)
enc, dec = nn.Linear(6, 2), nn.Linear(2, 6)
opt = torch.optim.Adam([*enc.parameters(), *dec.parameters()], lr=0.03)
before = enc.weight.detach().clone()
# %% gradcheck
for _ in range(60):
    code = (4 * enc(X)).clone()
    code.data.round_()
    loss = F.mse_loss(dec(code / 4), X)
    opt.zero_grad()
    loss.backward()
    opt.step()
error = F.mse_loss(dec((4 * enc(X)).round() / 4), X).item()
# %% verify
assert error < 0.1 * X.var() and (enc.weight - before).norm() > 0.1
