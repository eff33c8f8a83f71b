# A gradient-magnitude loss is finite, but its square root sees exact zeros wherever the image is flat.
# expect: nonfinite-gradient
# needs: lightning
# %%
import lightning as L
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

def edges(img):
    dx = img[..., 1:, 1:] - img[..., 1:, :-1]
    dy = img[..., 1:, 1:] - img[..., :-1, 1:]
    return torch.sqrt(dx**2 + dy**2)  # BUG
    # FIX return torch.sqrt(dx**2 + dy**2 + 1e-6)

class Sharpen(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 1, 3, padding=1)

    def training_step(self, img, _):
        out = self.conv(F.avg_pool2d(img, 3, 1, 1))
        return F.l1_loss(out, img) + 0.1 * F.l1_loss(edges(out), edges(img))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)

images = F.pad(torch.rand(12, 1, 4, 4), (5, 5, 5, 5))
model = Sharpen()
# %% gradcheck
L.Trainer(max_epochs=1, gradient_clip_val=1.0, logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False, accelerator="cpu").fit(model, DataLoader(images, 4))
# %% verify
assert model.conv.weight.isfinite().all()
