# A decay rate is handed to SciPy's ODE solver as a float. The amplitude is fitted and the rate stays put.
# expect: graph-cut
# names: rate
# needs: scipy
# %%
import math

import torch
import torch.nn.functional as F
from torch import nn
from scipy.integrate import odeint


class Decay(nn.Module):
    def __init__(self):
        super().__init__()
        self.rate, self.amplitude = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.tensor(1.0))

    def forward(self, times):
        k = self.rate.item()  # BUG
        curve = odeint(lambda y, t: -k * y, 1.0, times.numpy())  # BUG
        return self.amplitude * torch.Tensor(curve[:, 0])  # BUG
        # FIX return self.amplitude * torch.exp(-self.rate * times)


model, times = Decay(), torch.linspace(0, 2, 12)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
# %% gradcheck
for step in range(6):
    optimizer.zero_grad()
    F.mse_loss(model(times), 2 * torch.exp(-1.5 * times)).backward()
    optimizer.step()
    print(f"half-life {math.log(2) / model.rate.item():.2f}")
# %% verify
assert model.rate != 0.5
