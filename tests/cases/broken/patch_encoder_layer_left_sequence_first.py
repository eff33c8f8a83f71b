# Image patches go batch-first into a transformer layer that expects the sequence first. Scores depend on batch mates.
# expect: batch-mixing
# needs: lightning
# %%
import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class PatchClassifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.patches, self.head = nn.Conv2d(1, 8, 2, stride=2), nn.Linear(8, 2)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0)  # BUG
        # FIX self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)

    def forward(self, images):
        tokens = self.patches(images).flatten(2).transpose(1, 2)  # BLAME
        return self.head(self.layer(tokens).mean(1))  # BLAME

    def training_step(self, batch, _):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)


model = PatchClassifier()
images = torch.randn(15, 1, 6, 6)
loader = DataLoader(TensorDataset(images, torch.randint(2, (15,))), batch_size=5)
quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False)
# %% gradcheck
lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet).fit(model, loader)
# %% verify
assert torch.allclose(model(images)[:2], model(images[:2]), atol=1e-5)
