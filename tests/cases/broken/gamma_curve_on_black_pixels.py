# A gamma curve is applied after exposure. Pure black pixels give it an infinite slope and the exposure turns NaN.
# expect: nonfinite-gradient
# %%
import torch
from torch import nn

raw = torch.rand(4, 3, 6, 6)
raw[:, :, 0] = 0
reference = (1.4 * raw) ** (1 / 2.2)
log_exposure = nn.Parameter(torch.zeros(3, 1, 1))
optimizer = torch.optim.Adam([log_exposure], lr=3e-2)


def develop(raw):
    linear = raw * log_exposure.exp()
    return linear ** (1 / 2.2)  # BUG
    # FIX return linear.clamp(min=1e-6) ** (1 / 2.2)


# %% gradcheck
for step in range(5):
    optimizer.zero_grad()
    nn.functional.mse_loss(develop(raw), reference).backward()
    optimizer.step()
# %% verify
assert log_exposure.isfinite().all() and log_exposure.min() > 0
