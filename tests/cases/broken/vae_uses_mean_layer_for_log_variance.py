# A copied line computes the log-variance with the layer for the mean.
# expect: unused-parameter
# names: fc22.weight
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(20, 12)
        self.fc21 = nn.Linear(12, 3)
        self.fc22 = nn.Linear(12, 3)  # BLAME
        self.dec = nn.Linear(3, 20)

    def forward(self, x):
        h = F.relu(self.fc1(x))
        mu, logvar = self.fc21(h), self.fc21(h)  # BUG
        # FIX mu, logvar = self.fc21(h), self.fc22(h)
        return self.dec(mu + torch.randn_like(mu) * (0.5 * logvar).exp()), mu, logvar

vae = VAE()
opt = torch.optim.Adam(vae.parameters())
x = torch.rand(16, 20).round()
# %% gradcheck
recon, mu, logvar = vae(x)
loss = F.binary_cross_entropy_with_logits(recon, x, reduction="sum") - 0.5 * torch.sum(1 + logvar - mu**2 - logvar.exp())
loss.backward()
opt.step()
print({n: p.grad is not None for n, p in vae.named_parameters()})
# %% verify
assert vae.fc22.weight.grad is not None
