# A learned position bias is memoised per sequence length. The second batch of a length goes through a freed graph.
# expect: graph-reused
# %%
import functools

import torch
from torch import nn


class Smoother(nn.Module):
    def __init__(self):
        super().__init__()
        self.by_distance, self.value = nn.Embedding(8, 1), nn.Linear(3, 3)

    @functools.lru_cache(maxsize=None)  # BUG
    def mixing(self, length):  # BLAME
        steps = torch.arange(length)
        return self.by_distance((steps[:, None] - steps).abs()).squeeze(-1).softmax(-1)  # BLAME

    def forward(self, x):
        return self.mixing(x.shape[1]) @ self.value(x)  # BLAME


model = Smoother()
start = model.by_distance.weight.detach().clone()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
batches = [torch.randn(4, length, 3) for length in (5, 7, 6, 5, 7)]
# %% gradcheck
for x in batches:
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), x).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model.by_distance.weight)
