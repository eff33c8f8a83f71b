# A VAE's KL weight starts at zero, and a free-bits floor makes the term flat for a while.
# expect: healthy
# %%
import torch
from torch import nn

mean_of, log_var_of, decoder = nn.Linear(6, 2), nn.Linear(6, 2), nn.Linear(2, 6)
optimizer = torch.optim.Adam(nn.ModuleList([mean_of, log_var_of, decoder]).parameters(), lr=0.03)
# %% gradcheck
for step, x in enumerate(torch.randn(15, 24, 6)):
    mean, log_var = mean_of(x), log_var_of(x)
    noise = torch.empty_like(mean.data).normal_()
    kl = (0.5 * (mean**2 + log_var.exp() - log_var - 1)).mean(0).clamp(min=0.4).sum()
    loss = (decoder(mean + noise * (log_var / 2).exp()) - x).square().sum(1).mean() + max(0, step - 4) / 10 * kl
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert log_var_of.weight.grad.any()
