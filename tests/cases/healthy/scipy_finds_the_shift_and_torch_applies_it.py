# SciPy finds the best alignment from a detached template. The shift is applied with torch.roll, so the template learns.
# expect: healthy
# needs: scipy
# %%
import torch
from torch import nn
from scipy.signal import correlate

truth = torch.exp(-((torch.arange(24.0) - 12) ** 2) / 4)
signals = [truth.roll(k) for k in (-3, -1, 0, 2, 4)]
template = nn.Parameter(0.3 * signals[1] + 0.02 * torch.randn(24))
opt = torch.optim.SGD([template], lr=0.2)
# %% gradcheck
for _ in range(12):
    terms = []
    for signal in signals:
        lag = int(correlate(signal.numpy(), template.detach().numpy()).argmax()) - 23
        terms.append((template.roll(lag) - signal).square().sum())
    loss = torch.stack(terms).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
# %% verify
assert loss < 1e-3
