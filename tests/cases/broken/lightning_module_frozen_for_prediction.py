# freeze() was called to make some predictions, and a later fit raises.
# expect: frozen
# line: optional
# needs: lightning
# %%
import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Denoiser(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 4)

    def training_step(self, batch, index):
        return F.mse_loss(self.net(batch + 0.1 * torch.randn_like(batch)), batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


model, data = Denoiser(), torch.randn(32, 4)
model.freeze()  # BLAME
preview = model.net(data[:2]).numpy()
# FIX model.unfreeze()
# %% gradcheck
trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(model, DataLoader(data, batch_size=8))
# %% verify
assert trainer.global_step == 4
