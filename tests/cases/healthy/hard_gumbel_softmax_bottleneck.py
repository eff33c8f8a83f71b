# A discrete autoencoder uses hard Gumbel samples: argmax and detach inside, yet the encoder learns.
# expect: healthy
# %%
import collections
import math

import torch
import torch.nn.functional as F
from torch import nn

encoder, decoder = nn.Linear(6, 4), nn.Linear(4, 6)
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.02)
usage = collections.Counter()
# %% gradcheck
for step, x in enumerate(torch.randn(10, 24, 6)):
    code = F.gumbel_softmax(encoder(x), tau=max(0.5, math.exp(-0.1 * step)), hard=True)
    usage.update(code.argmax(1).tolist())
    optimizer.zero_grad()
    F.mse_loss(decoder(code), x).backward()
    optimizer.step()
# %% verify
assert encoder.weight.grad.any()
