# Three blocks are zipped with two dropout rates, so the last block never runs.
# expect: unused-parameter
# names: blocks.2.weight
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Tabular(nn.Module):
    def __init__(self, rates):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Linear(10, 10) for _ in range(3)])  # BLAME
        self.drops = nn.ModuleList([nn.Dropout(p) for p in rates])
        self.out = nn.Linear(10, 1)

    def forward(self, x):
        for block, drop in zip(self.blocks, self.drops):  # BLAME
            x = drop(F.leaky_relu(block(x)))
        return self.out(x).squeeze(-1)

model = Tabular([0.2, 0.1])  # BUG
# FIX model = Tabular([0.2, 0.1, 0.1])
X = torch.randn(50, 10)
y = (X[:, 3] > 0).float()
opt = torch.optim.NAdam(model.parameters())
# %% gradcheck
for epoch in range(60):
    opt.zero_grad()
    loss = F.binary_cross_entropy_with_logits(model(X), y)
    loss.backward()
    opt.step()
# %% verify
assert all(p.grad is not None for p in model.parameters())
