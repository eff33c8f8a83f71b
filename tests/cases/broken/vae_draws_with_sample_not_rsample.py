# A VAE draws its code with sample(), so the reconstruction loss never reaches the encoder.
# expect: graph-cut grad-disabled
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal, kl_divergence

encoder, decoder = nn.Linear(8, 4), nn.Linear(2, 8)
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.01)
data = torch.randn(32, 8)
# %% gradcheck
for step in range(5):
    mean, raw = encoder(data).chunk(2, -1)
    posterior = Normal(mean, F.softplus(raw))
    code = posterior.sample()  # BUG
    # FIX code = posterior.rsample()
    loss = F.mse_loss(decoder(code), data)
    with torch.no_grad():
        print("kl", kl_divergence(posterior, Normal(0.0, 1.0)).mean().item())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert encoder.weight.grad is not None
