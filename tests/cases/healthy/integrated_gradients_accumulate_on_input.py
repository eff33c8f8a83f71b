# Integrated gradients lets .grad add up over the path on purpose. Nothing is ever stepped.
# expect: healthy
# %%
import numpy as np
import torch
from torch import nn

model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1)).eval()
sample = torch.randn(5)
# %% gradcheck
offset = torch.zeros(5, requires_grad=True)
for alpha in (np.arange(20) + 0.5) / 20:
    model(alpha * sample + offset).sum().backward()
attribution = offset.grad / 20 * sample
# %% verify
assert torch.allclose(attribution.sum(), model(sample) - model(torch.zeros(5)), atol=1e-2)
