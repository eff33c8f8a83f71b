# A recurrent module keeps its state as an attribute and detaches it in place at the start of each chunk.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.out = nn.GRUCell(1, 10), nn.Linear(10, 1)
        self.h = torch.zeros(4, 10)

    def forward(self, chunk):
        self.h.detach_()
        outputs = []
        for x in chunk.unbind(1):
            self.h = self.cell(x, self.h)
            outputs.append(self.out(self.h))
        return torch.stack(outputs, 1)

wave = torch.sin(0.4 * torch.arange(181.0) + torch.arange(4.0)[:, None])[..., None]
net = Forecaster()
opt = torch.optim.Adam(net.parameters(), lr=0.03)
# %% gradcheck
for t in range(0, 180, 6):
    loss = F.mse_loss(net(wave[:, t : t + 6]), wave[:, t + 1 : t + 7])
    opt.zero_grad()
    loss.backward()
    opt.step()
# %% verify
assert loss < 0.08
