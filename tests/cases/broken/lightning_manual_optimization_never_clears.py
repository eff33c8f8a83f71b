# With automatic optimization off, the step method forgets zero_grad.
# expect: stale-gradient
# line: optional
# needs: lightning
# %%
import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Manual(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.net, self.leftovers = nn.Linear(4, 4), []

    def training_step(self, batch, index):
        optimizer = self.optimizers()
        # FIX optimizer.zero_grad()
        self.leftovers.append(self.net.weight.grad is not None)
        self.manual_backward(F.mse_loss(self.net(batch), batch))  # BLAME
        optimizer.step()  # BLAME

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


model = Manual()
trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
# %% gradcheck
trainer.fit(model, DataLoader(torch.randn(48, 4), batch_size=8))
# %% verify
assert not any(model.leftovers)
