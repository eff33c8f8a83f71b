# A constraint's multiplier is a Python float, raised by each step's violation. It starts at zero.
# expect: healthy
# %%
import torch

point = torch.zeros(3, requires_grad=True)
optimizer = torch.optim.SGD([point], lr=0.15)
multiplier = 0.0
# %% gradcheck
for step in range(40):
    violation = point.sum() - 1
    loss = (point - 1).square().sum() + multiplier * violation
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    multiplier = max(0.0, multiplier + 0.2 * violation.item())
# %% verify
assert abs(point.sum() - 1) < 0.05
