# Slices of a weight were taken for plotting. After a step, torch refuses even to give their `grad_fn`.
# expect: healthy
# %%
import torch
from torch import nn

model, x = nn.Linear(4, 2), torch.randn(16, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
rows = list(model.weight.chunk(2))
model.halves = rows
sizes = []


def step():
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()


step()
# %% gradcheck
for _ in range(6):
    step()
    with torch.no_grad():
        sizes.append(rows[0].norm().item())
# %% verify
assert sizes[-1] < sizes[0]
