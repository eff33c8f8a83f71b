# Block-wise fine-tuning. One optimizer holds every block, but only one block at a time has requires_grad switched on.
# expect: healthy
# %%
import torch
from torch import nn


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(6, 12), nn.GELU(), nn.Linear(12, 6)) for _ in range(4))
        self.head = nn.Linear(6, 1)

    def forward(self, x):
        for block in self.blocks:
            x = x + block(x)
        return self.head(x).squeeze(1)


tower = Tower()
initial = {k: v.clone() for k, v in tower.state_dict().items()}
optimizer = torch.optim.AdamW(tower.parameters(), lr=2e-2)
X = torch.randn(96, 6)
y = X[:, 0] * X[:, 1]
# %% gradcheck
for active in torch.randperm(4).tolist():
    for index, block in enumerate(tower.blocks):
        block.requires_grad_(index == active)
    for _ in range(20):
        loss = (tower(X) - y).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
# %% verify
assert loss < 0.1 * y.var()
assert not any(torch.equal(v, initial[k]) for k, v in tower.state_dict().items())
