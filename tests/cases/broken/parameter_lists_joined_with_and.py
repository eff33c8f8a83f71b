# Two parameter lists are joined with "and", which yields only the second. The encoder never changes.
# expect: not-optimized
# names: embed.weight
# needs: lightning
# %%
import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.embed, self.restore = nn.Linear(6, 3), nn.Linear(3, 6)

    def training_step(self, x, _):
        return nn.functional.mse_loss(self.restore(self.embed(x).tanh()), x)

    def configure_optimizers(self):
        params = list(self.embed.parameters()) and list(self.restore.parameters())  # BUG
        # FIX params = list(self.embed.parameters()) + list(self.restore.parameters())
        return torch.optim.Adam(params, lr=1e-2)  # BLAME


model = Autoencoder()
start = model.embed.weight.detach().clone()
quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False)
# %% gradcheck
lightning.Trainer(max_epochs=2, accelerator="cpu", **quiet).fit(model, DataLoader(torch.randn(24, 6), batch_size=8))
# %% verify
assert not torch.equal(start, model.embed.weight)
