# A Lightning module runs its frozen extractor under no_grad and hands all of its parameters to the optimizer.
# expect: healthy
# needs: lightning
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
import lightning as L

class Transfer(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.extractor = nn.Sequential(nn.Linear(4, 24), nn.Tanh()).requires_grad_(False)
        self.classifier = nn.Linear(24, 2)

    def forward(self, x):
        with torch.no_grad():
            z = self.extractor(x)
        return self.classifier(z)

    def training_step(self, batch, index):
        return {"loss": F.cross_entropy(self(batch[0]), batch[1])}

    def configure_optimizers(self):
        opt = torch.optim.AdamW(self.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(opt, 0.08, total_steps=20)
        return [opt], [{"scheduler": schedule, "interval": "step"}]

X = torch.randn(64, 4)
y = (X[:, 0] > 0).long()
model = Transfer()
# %% gradcheck
trainer = L.Trainer(max_steps=20, accelerator="cpu", gradient_clip_val=1.0, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(model, DataLoader(TensorDataset(X, y), batch_size=16))
# %% verify
assert (model(X).argmax(1) == y).float().mean() > 0.9
