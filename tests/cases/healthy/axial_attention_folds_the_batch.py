# Axial attention runs along rows and then columns, folding the other axis into the batch. Samples stay apart.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Axial(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.columns = nn.MultiheadAttention(4, 1, batch_first=True), nn.MultiheadAttention(4, 1)
        self.head = nn.Linear(4, 2)

    def forward(self, grid):
        n, h, w, c = grid.shape
        x = grid.reshape(n * h, w, c)
        x = (x + self.rows(x, x, x)[0]).view(n, h, w, c).transpose(0, 1).reshape(h, n * w, c)
        x = (x + self.columns(x, x, x)[0]).view(h, n, w, c)
        return self.head(x.mean((0, 2)))


model = Axial()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for grid in torch.randn(6, 5, 5, 3, 4):
    optimizer.zero_grad()
    F.cross_entropy(model(grid), (grid[..., 0].mean((1, 2)) > 0).long()).backward()
    optimizer.step()
# %% verify
assert torch.allclose(model(grid)[:2], model(grid[:2]), atol=1e-5)
