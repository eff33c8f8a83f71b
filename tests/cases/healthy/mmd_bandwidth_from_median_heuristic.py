# The kernel bandwidth of an MMD loss is the median distance, taken as a float on purpose.
# expect: healthy
# %%
import torch
from torch import nn

generator = nn.Linear(2, 2)
optimizer = torch.optim.Adam(generator.parameters(), lr=0.1)


def mmd(a, b):
    both = torch.cat([a, b])
    squared = (both[:, None] - both).square().sum(-1)
    kernel = torch.exp(-squared / squared.median().item())
    return kernel[:32, :32].mean() + kernel[32:, 32:].mean() - 2 * kernel[:32, 32:].mean()


losses = []
# %% gradcheck
for step in range(20):
    loss = mmd(generator(torch.randn(32, 2)), torch.randn(32, 2) + 2)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
