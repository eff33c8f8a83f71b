# True was meant for batch_first but lands on the bias argument, so the GRU runs across the batch.
# expect: batch-mixing
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

class Forecaster(nn.Module):
    def __init__(self, n_in, n_hidden, n_layers):
        super().__init__()
        self.gru = nn.GRU(n_in, n_hidden, n_layers, True)  # BUG
        # FIX self.gru = nn.GRU(n_in, n_hidden, n_layers, batch_first=True)
        self.fc = nn.Linear(n_hidden, 1)

    def forward(self, x):
        out, _ = self.gru(x)  # BLAME
        return self.fc(out[:, -1, :])

series = torch.sin(torch.arange(68.0) / 3)
windows = series.unfold(0, 9, 1)[..., None]
loader = DataLoader(TensorDataset(windows[:, :8], windows[:, 8]), batch_size=12, shuffle=True)
model = Forecaster(1, 10, 2)
opt = torch.optim.Adam(model.parameters(), 0.01)
# %% gradcheck
for epoch in range(3):
    for x, y in loader:
        opt.zero_grad()
        F.mse_loss(model(x), y).backward()
        opt.step()
# %% verify
assert torch.allclose(model(x)[4:], model(x[4:]), atol=1e-5)
