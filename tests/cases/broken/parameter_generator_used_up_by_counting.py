# The decoder's parameters are counted for a log line, which empties the generator before the optimizer reads it.
# expect: not-optimized
# line: optional
# %%
import itertools
import torch
import torch.nn as nn
import torch.nn.functional as F

encoder = nn.Sequential(nn.Linear(12, 5), nn.Tanh())
decoder = nn.Linear(5, 12)
dec_params = decoder.parameters()  # BUG
# FIX dec_params = list(decoder.parameters())
print("decoder size:", sum(p.numel() for p in dec_params))  # BLAME
opt = torch.optim.Adam(itertools.chain(encoder.parameters(), dec_params), lr=0.01)  # BLAME
data = torch.randn(64, 3) @ torch.randn(3, 12)
d0 = decoder.weight.detach().clone()
# %% gradcheck
for epoch in range(5):
    for x in data.split(16):
        loss = F.mse_loss(decoder(encoder(x)), x)
        opt.zero_grad()
        loss.backward()
        opt.step()  # BLAME
# %% verify
assert not torch.equal(d0, decoder.weight)
