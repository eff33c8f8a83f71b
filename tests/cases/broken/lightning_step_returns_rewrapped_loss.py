# A Lightning step rebuilds its loss as a fresh tensor that requires grad. Fitting runs and nothing changes.
# expect: graph-cut
# needs: lightning
# %%
import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 2)

    def training_step(self, batch, index):
        x, y = batch
        errors = (self.net(x) - y).square().mean(0)
        self.log("worst", errors.max().item())
        return errors.new_tensor(errors.tolist(), requires_grad=True).sum()  # BUG
        # FIX return errors.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


model = Regressor()
start = model.net.weight.detach().clone()
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 2)), batch_size=8)
trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
# %% gradcheck
trainer.fit(model, loader)
# %% verify
assert not torch.equal(start, model.net.weight)
