# A Lightning module trains with Adam in one cell and is polished with L-BFGS by a second trainer in the next.
# expect: healthy
# needs: lightning
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
import lightning as L

class Fit(L.LightningModule):
    polish = False

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))

    def training_step(self, batch, index):
        return F.mse_loss(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        if self.polish:
            return torch.optim.LBFGS(self.parameters(), max_iter=15, line_search_fn="strong_wolfe")
        return torch.optim.Adam(self.parameters(), lr=0.02)

X = torch.linspace(-2, 2, 32)[:, None]
loader = DataLoader(TensorDataset(X, X.sin()), batch_size=32)
options = dict(accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)
model = Fit()
L.Trainer(max_epochs=5, **options).fit(model, loader)
# %% gradcheck
model.polish = True
L.Trainer(max_epochs=3, **options).fit(model, loader)
# %% verify
assert F.mse_loss(model.net(X), X.sin()) < 1e-3
