# A hand-written low-rank update is merged into its frozen weight every ten steps, and one factor restarts at zero.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

class LowRank(nn.Linear):
    def __init__(self, n):
        super().__init__(n, n, bias=False)
        self.weight.requires_grad = False
        self.A = nn.Parameter(torch.randn(2, n) / 3)
        self.B = nn.Parameter(torch.zeros(n, 2))

    def forward(self, x):
        return super().forward(x) + x @ self.A.T @ self.B.T

layer = LowRank(6)
X = torch.randn(64, 6)
losses = []
# %% gradcheck
for cycle in range(4):
    opt = torch.optim.Adam([layer.A, layer.B], lr=0.05)
    for _ in range(10):
        loss = F.mse_loss(layer(X), X)
        opt.zero_grad()
        loss.backward()
        opt.step()
        losses.append(loss.item())
    layer.weight.data += (layer.B @ layer.A).data
    nn.init.normal_(layer.A, std=1 / 3)
    nn.init.zeros_(layer.B)
# %% verify
assert F.mse_loss(X @ layer.weight.T, X) < 0.4 * losses[0]
