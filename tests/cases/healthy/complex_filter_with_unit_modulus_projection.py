# Complex phases are learned and put back on the unit circle in place after each step.
# expect: healthy
# %%
import torch

phases = torch.ones(8, dtype=torch.cfloat, requires_grad=True)
signal = torch.randn(16, 8)
optimizer = torch.optim.Adam([phases], lr=0.1)
losses = []
# %% gradcheck
for step in range(15):
    loss = (torch.fft.ifft(torch.fft.fft(signal) * phases) - signal.roll(1, 1)).abs().square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        phases /= phases.abs()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
