# A block computes its second convolution and throws the result away.
# expect: unused-parameter
# names: refine.weight
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.refine = nn.Conv1d(2, 4, 3, padding=1), nn.Conv1d(4, 4, 3, padding=1)
        self.out = nn.Conv1d(4, 1, 1)

    def forward(self, x):
        x = self.stem(x).relu()
        x.add(self.refine(x))  # BUG
        # FIX x = x.add(self.refine(x))
        return self.out(x)


model = Block()
optimizer = torch.optim.Adam(model.parameters())
# %% gradcheck
for x in torch.randn(5, 8, 2, 10):
    optimizer.zero_grad()
    F.mse_loss(model(x), x[:, :1]).backward()
    optimizer.step()
# %% verify
assert model.refine.weight.grad is not None
