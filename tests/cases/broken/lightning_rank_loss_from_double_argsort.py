# A Spearman loss is computed from ranks. Lightning's backward says that the loss has no grad_fn.
# expect: graph-cut
# needs: lightning
# %%
import lightning as L
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

def ranks(v):
    return v.argsort().argsort().float()  # BUG
    # FIX return torch.sigmoid((v[:, None] - v[None, :]) / 0.1).sum(1)

class Ranker(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(6, 1, bias=False)

    def training_step(self, batch, batch_idx):
        x, y = batch
        a, b = ranks(self.net(x).flatten()), ranks(y)  # BLAME
        loss = 1 - F.cosine_similarity(a - a.mean(), b - b.mean(), dim=0)
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.02)

x = torch.randn(48, 6)
loader = DataLoader(TensorDataset(x, x[:, 0] - x[:, 2]), batch_size=16)
model = Ranker()
before = model.net.weight.detach().clone()
# %% gradcheck
L.Trainer(max_epochs=2, logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False, accelerator="cpu").fit(model, loader)
# %% verify
assert not torch.equal(before, model.net.weight)
