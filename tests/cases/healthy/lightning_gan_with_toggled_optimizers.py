# A Lightning GAN with manual optimization. toggle_optimizer freezes the other player during each half step.
# expect: healthy
# needs: lightning
# %%
import copy

import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Gan(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.g, self.d = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))

    def training_step(self, real, index):
        for player, optimizer in enumerate(self.optimizers()):
            self.toggle_optimizer(optimizer)
            verdict = self.d(self.g(torch.randn(len(real), 2)))
            loss = F.softplus(verdict) + F.softplus(-self.d(real)) if player else F.softplus(-verdict)
            self.manual_backward(loss.mean())
            optimizer.step()
            optimizer.zero_grad()
            self.untoggle_optimizer(optimizer)

    def configure_optimizers(self):
        return [torch.optim.Adam(part.parameters(), lr=0.01) for part in (self.g, self.d)]


model = Gan()
start = copy.deepcopy(model.state_dict())
trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
# %% gradcheck
trainer.fit(model, DataLoader(torch.randn(48, 3) + 2, batch_size=8))
# %% verify
assert not any(torch.equal(start[name], value) for name, value in model.state_dict().items())
