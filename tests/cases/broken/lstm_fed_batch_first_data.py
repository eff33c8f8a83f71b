# An LSTM in its default layout is given (batch, time, features), so it recurs over the samples.
# expect: batch-mixing
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 8)  # BUG
        # FIX self.lstm = nn.LSTM(2, 8, batch_first=True)
        self.out = nn.Linear(8, 1)

    def forward(self, windows):
        states, _ = self.lstm(windows)  # BLAME
        return self.out(states[:, -1])


model, windows = Forecaster(), torch.randn(48, 7, 2)
loader = DataLoader(TensorDataset(windows, windows[:, -3:, 0].sum(1, keepdim=True)), batch_size=12, shuffle=True)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for x, y in loader:
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()
# %% verify
assert torch.allclose(model(windows)[5:], model(windows[5:]), atol=1e-5)
