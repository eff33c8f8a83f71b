# The auxiliary loss is logged in a helper and read back from the logged metrics. The decoder never trains.
# expect: graph-cut
# names: decoder.weight
# needs: lightning
# %%
import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Multitask(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder, self.head = nn.Linear(6, 4), nn.Linear(4, 6), nn.Linear(4, 2)

    def reconstruction(self, code, x):
        error = F.mse_loss(self.decoder(code), x)
        self.log("reconstruction", error)  # BLAME
        return error

    def training_step(self, batch, _):
        x, y = batch
        code = self.encoder(x).tanh()
        self.reconstruction(code, x)  # BUG
        auxiliary = self.trainer.callback_metrics["reconstruction"]  # BUG
        # FIX auxiliary = self.reconstruction(code, x)
        return F.cross_entropy(self.head(code), y) + 0.5 * auxiliary

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)


model = Multitask()
start = model.decoder.weight.detach().clone()
loader = DataLoader(TensorDataset(torch.randn(32, 6), torch.randint(2, (32,))), batch_size=8)
quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False)
# %% gradcheck
lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet).fit(model, loader)
# %% verify
assert not torch.equal(start, model.decoder.weight)
