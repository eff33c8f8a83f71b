# A learned complex filter's magnitude is written by hand, and some frequency bins of the input are exactly zero.
# expect: nonfinite-gradient
# %%
import torch
import torch.nn.functional as F
from torch import nn

response = nn.Parameter(torch.randn(9, dtype=torch.cfloat))
spectrum = torch.fft.rfft(torch.randn(6, 16))
spectrum[:, 7:] = 0
optimizer = torch.optim.Adam([response], lr=0.05)
# %% gradcheck
for step in range(4):
    filtered = spectrum * response
    magnitude = (filtered.real**2 + filtered.imag**2) ** 0.5  # BUG
    # FIX magnitude = filtered.abs()
    loss = F.l1_loss(magnitude, 0.5 * spectrum.abs())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert response.isfinite().all()
