# One closure per task is made in a loop. All of them call the last head, so the other heads get no gradient.
# expect: unused-parameter
# names: heads.0.weight heads.1.weight
# line: optional
# %%
import torch
from torch import nn


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(5, 8)
        self.heads = nn.ModuleList(nn.Linear(8, 1) for _ in range(3))
        self.readers = [lambda hidden: head(hidden.tanh()) for head in self.heads]  # BUG
        # FIX self.readers = [lambda hidden, head=head: head(hidden.tanh()) for head in self.heads]

    def forward(self, x):
        hidden = self.trunk(x)
        return torch.cat([read(hidden) for read in self.readers], dim=1)


model = Forecaster()
start = model.heads[0].weight.detach().clone()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
x, y = torch.randn(20, 5), torch.randn(20, 3)
# %% gradcheck
for step in range(5):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model.heads[0].weight)
