# Encoder and decoder have an optimizer each. A copied line steps the encoder's twice.
# expect: not-optimized no-update
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

encoder, decoder = nn.GRU(3, 10), nn.Sequential(nn.Linear(10, 10), nn.Tanh(), nn.Linear(10, 12))
encoder_optimizer = torch.optim.SGD(encoder.parameters(), lr=0.05)
decoder_optimizer = torch.optim.SGD(decoder.parameters(), lr=0.05)

def train(src, tgt):
    encoder_optimizer.zero_grad()
    decoder_optimizer.zero_grad()
    _, hidden = encoder(src)
    loss = F.mse_loss(decoder(hidden[0]).view(4, 3), tgt)
    loss.backward()  # BLAME
    encoder_optimizer.step()  # BLAME
    encoder_optimizer.step()  # BUG
    # FIX decoder_optimizer.step()
    return loss.item()

d0 = decoder[2].weight.detach().clone()
# %% gradcheck
for it in range(1, 26):
    src = torch.randn(4, 3)
    value = train(src, src.flip(0))
    if it % 5 == 0:
        print(f"{it} {value:.4f}")
# %% verify
assert not torch.equal(d0, decoder[2].weight)
