# A codebook is a buffer moved by running averages. The commitment loss detaches it, and the encoder still learns.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Quantiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(5, 2), nn.Linear(2, 5)
        self.register_buffer("codes", 0.5 * torch.randn(4, 2))

    def forward(self, x):
        z = self.encode(x)
        nearest = torch.cdist(z.detach(), self.codes).argmin(1)
        chosen = self.codes[nearest]
        self.codes.index_add_(0, nearest, 0.02 * (z.data - chosen))
        return F.mse_loss(self.decode(z - z.data + chosen), x) + 0.25 * F.mse_loss(z, chosen)


model = Quantiser()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for x in torch.randn(8, 24, 5):
    optimizer.zero_grad()
    model(x).backward()
    optimizer.step()
# %% verify
assert all(p.grad.any() for p in model.parameters())
