# A generator is trained to match a histogram, which is counted with bucketize and bincount.
# expect: graph-cut
# %%
import torch
from torch import nn

generator = nn.Linear(3, 1)
edges, wanted = torch.linspace(-1, 1, 4), torch.tensor([0.05, 0.1, 0.2, 0.4, 0.25])
optimizer = torch.optim.Adam(generator.parameters(), lr=0.05)
# %% gradcheck
for step in range(5):
    values = generator(torch.randn(64, 3)).flatten()
    shares = torch.bucketize(values, edges).bincount(minlength=5) / 64  # BUG
    # FIX shares = (-4 * (values[:, None] - torch.linspace(-1.33, 1.33, 5)) ** 2).softmax(1).mean(0)
    loss = (shares - wanted).abs().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert generator.weight.grad.any()
