# A binary network uses sign() with no straight-through estimator. The first layer's gradient is exactly zero.
# expect: zero-gradient graph-cut
# names: first.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn


class BinaryNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(6, 12), nn.Linear(12, 2)

    def forward(self, x):
        hidden = self.first(x)
        bits = hidden.sign()  # BUG
        # FIX bits = hidden.tanh() + (hidden.sign() - hidden.tanh()).detach()
        return self.last(bits)


model = BinaryNet()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for x in torch.randn(6, 16, 6):
    optimizer.zero_grad()
    F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    optimizer.step()
# %% verify
assert model.first.weight.grad.any()
