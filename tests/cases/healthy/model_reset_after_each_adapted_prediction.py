# Test-time adaptation: one step on each batch, a prediction with the adapted weights, then a reset.
# expect: healthy
# %%
import copy

import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
original = copy.deepcopy(model.state_dict())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
gains = []


def entropy(x):
    return -(model(x).softmax(1) * model(x).log_softmax(1)).sum(1).mean()


# %% gradcheck
for x in torch.randn(10, 16, 4):
    model.load_state_dict(original)
    optimizer.zero_grad()
    before = entropy(x)
    before.backward()
    optimizer.step()
    with torch.no_grad():
        gains.append((before - entropy(x)).item())
# %% verify
assert min(gains) > 0
