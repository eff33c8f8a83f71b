# Score distillation. The denoiser runs without gradients, and its residual reaches the generator through a detached target.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

mode = torch.tensor([1.0, -2.0, 0.5])
denoiser = nn.Linear(3, 3)
warmup = torch.optim.Adam(denoiser.parameters(), lr=0.1)
for _ in range(200):
    noise = torch.randn(64, 3)
    warmup.zero_grad()
    F.mse_loss(denoiser(0.8 * mode + 0.6 * noise), noise).backward()
    warmup.step()
generator = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3))
optimizer = torch.optim.Adam(generator.parameters(), lr=2e-2)
# %% gradcheck
for _ in range(100):
    rendered = generator(torch.randn(16, 4))
    noise = torch.randn_like(rendered)
    with torch.no_grad():
        predicted = denoiser(0.8 * rendered + 0.6 * noise)
    residual = torch.nan_to_num(predicted - noise)
    loss = 0.5 * F.mse_loss(rendered, (rendered - residual).detach(), reduction="sum") / len(rendered)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert (generator(torch.randn(100, 4)).mean(0) - mode).norm() < 0.2
