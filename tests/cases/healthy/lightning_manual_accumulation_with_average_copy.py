# Manual optimisation in Lightning steps every third batch and keeps an exponential average of the weights in a submodule.
# expect: healthy
# needs: lightning
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
import lightning as L
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.net = nn.Linear(3, 1)
        self.average = AveragedModel(self.net, multi_avg_fn=get_ema_multi_avg_fn(0.5))

    def training_step(self, batch, index):
        self.manual_backward(F.mse_loss(self.net(batch[0]), batch[1]) / 3)
        if (index + 1) % 3 == 0:
            self.optimizers().step()
            self.optimizers().zero_grad()
            self.average.update_parameters(self.net)

    def validation_step(self, batch, index):
        self.log("error", F.mse_loss(self.average(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.SGD(self.net.parameters(), lr=0.25)

X = torch.randn(48, 3)
loader = DataLoader(TensorDataset(X, X.sum(1, keepdim=True)), batch_size=8)
# %% gradcheck
trainer = L.Trainer(max_epochs=6, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(Model(), loader, loader)
# %% verify
assert trainer.callback_metrics["error"] < 0.02
