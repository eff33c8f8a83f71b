# Fitting a damped oscillation: amplitude and frequency move, the damping keeps its first guess.
# expect: graph-cut
# names: damping
# %%
import numpy as np
import torch

class Oscillator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.amp = torch.nn.Parameter(torch.tensor(1.0))
        self.omega = torch.nn.Parameter(torch.tensor(2.8))
        self.damping = torch.nn.Parameter(torch.tensor(0.1))

    def forward(self, t):
        decay = -self.damping * t
        envelope = torch.as_tensor(np.exp(decay.numpy(force=True)))  # BUG
        # FIX envelope = torch.exp(decay)
        return self.amp * envelope * torch.cos(self.omega * t)

t = torch.linspace(0, 4, 60)
measured = 2 * torch.exp(-0.7 * t) * torch.cos(3 * t)
osc = Oscillator()
opt = torch.optim.LBFGS(osc.parameters(), max_iter=25, line_search_fn="strong_wolfe")

def closure():
    opt.zero_grad()
    err = ((osc(t) - measured) ** 2).mean()
    err.backward()
    return err
# %% gradcheck
opt.step(closure)
print(dict(osc.named_parameters()))
# %% verify
assert abs(osc.damping.item() - 0.7) < 0.05
