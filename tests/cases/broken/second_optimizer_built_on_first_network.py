# A copy-and-paste slip: both optimizers of an encoder-decoder pair hold the encoder.
# expect: not-optimized
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

encoder, decoder = nn.GRU(2, 6, batch_first=True), nn.Linear(6, 2)
start = decoder.weight.detach().clone()
encoder_optimizer = torch.optim.SGD(encoder.parameters(), lr=0.1)
decoder_optimizer = torch.optim.SGD(encoder.parameters(), lr=0.05)  # BUG
# FIX decoder_optimizer = torch.optim.SGD(decoder.parameters(), lr=0.05)
# %% gradcheck
for x in torch.randn(6, 8, 5, 2):
    encoder_optimizer.zero_grad()
    decoder_optimizer.zero_grad()
    F.mse_loss(decoder(encoder(x)[0]), x).backward()
    encoder_optimizer.step()
    decoder_optimizer.step()
# %% verify
assert not torch.equal(start, decoder.weight)
