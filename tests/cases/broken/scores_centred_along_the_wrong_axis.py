# Scores are centred along an axis of length one, which cancels them. Only the offset learns.
# expect: zero-gradient
# names: score.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(5, 1)
        self.offset = nn.Parameter(torch.zeros(1))

    def forward(self, x):
        raw = self.score(x)
        raw = raw - raw.mean(dim=1, keepdim=True)  # BUG
        return raw + self.offset


model = Ranker()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
# %% gradcheck
for x in torch.randn(6, 16, 5):
    optimizer.zero_grad()
    F.mse_loss(model(x), x[:, :1] + 1).backward()
    optimizer.step()
# %% verify
assert model.score.weight.grad.any()
