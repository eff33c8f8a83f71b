# A subclass adds a channel gate, but its method is misspelt, so the parent's forward runs.
# expect: unused-parameter
# names: gate.weight
# line: optional
# needs: lightning
# %%
import lightning as L
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

class Base(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(2, 6, 3)
        self.fc = nn.Linear(6, 2)

    def forward(self, x):
        return self.fc(self.conv(x).relu().mean(-1))

    def training_step(self, batch, _):
        return F.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch, _):
        self.log("val_loss", F.cross_entropy(self(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)

class Gated(Base):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(6, 6)  # BLAME

    def foward(self, x):  # BUG
    # FIX def forward(self, x):
        h = self.conv(x).relu().mean(-1)
        return self.fc(h * self.gate(h).sigmoid())

def make_loader(n):
    return DataLoader(TensorDataset(torch.randn(n, 2, 9), torch.randint(2, (n,))), 8)

model = Gated()
w0 = model.gate.weight.detach().clone()
# %% gradcheck
trainer = L.Trainer(max_epochs=2, logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False, accelerator="cpu")
trainer.fit(model, make_loader(24), make_loader(8))
# %% verify
assert not torch.equal(w0, model.gate.weight)
