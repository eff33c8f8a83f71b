# optimizer_step is overridden for a warm-up; it runs the closure but has lost the step itself.
# expect: no-update not-optimized
# line: optional
# needs: lightning
# %%
import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 1)

    def training_step(self, batch, _):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_closure):
        for group in optimizer.param_groups:
            group["lr"] = 0.05 * min(1.0, (self.trainer.global_step + 1) / 3)
        optimizer_closure()  # BUG
        # FIX optimizer.step(closure=optimizer_closure)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


model = Regressor()
start = model.net.weight.detach().clone()
loader = DataLoader(TensorDataset(torch.randn(48, 4), torch.randn(48, 1)), batch_size=8)
quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False)
# %% gradcheck
lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet).fit(model, loader)
# %% verify
assert not torch.equal(start, model.net.weight)
