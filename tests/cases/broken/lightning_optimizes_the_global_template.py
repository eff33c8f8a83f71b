# configure_optimizers refers to the notebook's global network, while the module trains its own copy.
# expect: not-optimized
# line: optional
# needs: lightning
# %%
import copy
import lightning as L
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))

class Lit(L.LightningModule):
    def __init__(self, template):
        super().__init__()
        self.net = copy.deepcopy(template)  # BLAME

    def training_step(self, batch, batch_idx):
        x, y = batch
        return F.l1_loss(self.net(x), y)

    def configure_optimizers(self):
        return torch.optim.Adam(net.parameters(), lr=0.01)  # BUG
        # FIX return torch.optim.Adam(self.net.parameters(), lr=0.01)

x = torch.randn(32, 4)
lit = Lit(net)
# %% gradcheck
L.Trainer(max_epochs=2, logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False, accelerator="cpu").fit(lit, DataLoader(TensorDataset(x, x[:, :1]), 8))
# %% verify
assert not torch.equal(net[0].weight, lit.net[0].weight)
