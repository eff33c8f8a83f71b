# Layer-mixing weights are passed through softmax in __init__, so the attribute is no parameter. Step two raises.
# expect: non-leaf graph-reused not-optimized
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Mix(nn.Module):
    def __init__(self):
        super().__init__()
        self.shares = nn.Parameter(torch.zeros(3)).softmax(0)  # BUG
        # FIX self.shares = nn.Parameter(torch.zeros(3))
        self.head = nn.Linear(4, 1)

    def forward(self, layers):
        return self.head(layers @ self.shares)  # BUG
        # FIX return self.head(layers @ self.shares.softmax(0))


model = Mix()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
# %% gradcheck
for layers in torch.randn(5, 16, 4, 3):
    optimizer.zero_grad()
    F.mse_loss(model(layers), layers[:, :1, 0]).backward()
    optimizer.step()
# %% verify
assert model.shares.is_leaf
