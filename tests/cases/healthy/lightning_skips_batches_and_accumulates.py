# A Lightning step returns None for batches without labels, while gradients accumulate over two batches.
# expect: healthy
# needs: lightning
# %%
import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 2)

    def training_step(self, batch, index):
        x, y = batch
        logits = self.net(x)
        if (y < 0).all():
            return None
        return {"loss": F.cross_entropy(logits, y), "predictions": logits.detach().argmax(1)}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.3)


x = torch.randn(96, 4)
y = (x[:, 0] > 0).long()
y[:8], y[32:48] = -100, -100
model = Model()
before = F.cross_entropy(model.net(x), y).item()
quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
# %% gradcheck
trainer = lightning.Trainer(max_epochs=1, accumulate_grad_batches=2, **quiet)
trainer.fit(model, DataLoader(TensorDataset(x, y), batch_size=8))
# %% verify
assert F.cross_entropy(model.net(x), y) < before
