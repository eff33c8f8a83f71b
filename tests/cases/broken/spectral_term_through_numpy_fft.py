# A denoiser adds a frequency-domain term computed with NumPy. Its weight makes no difference to training.
# expect: graph-cut
# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

net = nn.Conv1d(1, 1, 5, padding=2)
clean = torch.sin(torch.linspace(0, 9, 32) + torch.rand(8, 1, 1) * 6)
noisy = clean + 0.3 * torch.randn_like(clean)
optimizer = torch.optim.Adam(net.parameters(), lr=0.02)


def spectral_distance(output, target):
    ours = np.abs(np.fft.rfft(output.detach().cpu().numpy()))  # BUG
    return torch.tensor(np.mean((ours - np.abs(np.fft.rfft(target.numpy()))) ** 2))  # BUG
    # FIX return (torch.fft.rfft(output).abs() - torch.fft.rfft(target).abs()).square().mean()


# %% gradcheck
for step in range(6):
    output = net(noisy)
    mse = F.mse_loss(output, clean)
    psnr = -10 * np.log10(mse.item())
    loss = mse + 0.1 * spectral_distance(output, clean)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert spectral_distance(net(noisy), clean).requires_grad
