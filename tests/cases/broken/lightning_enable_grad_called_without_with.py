# A helper switches gradients off and calls enable_grad() as a plain function, which does not switch them back on.
# expect: grad-disabled
# needs: lightning
# %%
import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class SelfTraining(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 3))

    def pseudo_labels(self, x):
        torch.autograd.set_grad_enabled(False)  # BUG
        labels = self.net(x).argmax(1)  # BUG
        torch.enable_grad()  # BUG
        # FIX with torch.no_grad():
        # FIX     labels = self.net(x).argmax(1)
        return labels

    def training_step(self, x, _):
        labels = self.pseudo_labels(x)
        return F.cross_entropy(self.net(x + 0.3 * torch.randn_like(x)), labels)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


model = SelfTraining()
start = model.net[0].weight.detach().clone()
quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False)
# %% gradcheck
lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet).fit(model, DataLoader(torch.randn(32, 5), batch_size=8))
# %% verify
assert not torch.equal(start, model.net[0].weight)
