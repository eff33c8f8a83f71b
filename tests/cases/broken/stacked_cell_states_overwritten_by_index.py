# The states of two stacked GRU cells live in one tensor, and each step writes over a slice that backward needs.
# expect: inplace-modified
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Stacked(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = nn.ModuleList([nn.GRUCell(2, 6), nn.GRUCell(6, 6)])
        self.fc = nn.Linear(6, 1)

    def forward(self, seq):
        h = torch.zeros(2, seq.size(1), 6)  # BUG
        # FIX h = [torch.zeros(seq.size(1), 6) for _ in self.cells]
        for x in seq:
            for k, cell in enumerate(self.cells):
                x = cell(x, h[k])
                h[k] = x  # BLAME
        return self.fc(x)

model = Stacked()
opt = torch.optim.Adam(model.parameters(), 0.01)
seq = torch.randn(5, 7, 2)
# %% gradcheck
for epoch in range(3):
    opt.zero_grad()
    F.mse_loss(model(seq), seq.sum(0)[:, :1]).backward()
    opt.step()
# %% verify
assert model.cells[0].weight_hh.grad is not None
