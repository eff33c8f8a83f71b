# A layer predicts where to read a signal, then casts the position to an integer index. The locator stays random.
# expect: graph-cut
# names: locate.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Glimpse(nn.Module):
    def __init__(self):
        super().__init__()
        self.locate, self.read = nn.Linear(12, 3), nn.Linear(3, 1)

    def forward(self, signal):
        position = self.locate(signal).sigmoid() * 11
        values = signal.gather(1, position.long())  # BUG
        # FIX tent = (1 - (position[..., None] - torch.arange(12)).abs()).relu()
        # FIX values = (tent * signal[:, None]).sum(-1)
        return self.read(values).squeeze(1)


model, signals = Glimpse(), torch.randn(32, 12).cumsum(1)
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.01)
# %% gradcheck
for step in range(5):
    optimizer.zero_grad()
    guess = model(signals)
    F.mse_loss(guess, signals[:, 9]).backward()
    optimizer.step()
    close = ((guess - signals[:, 9]).abs() < 0.5).sum().item()
# %% verify
assert model.locate.weight.grad is not None
