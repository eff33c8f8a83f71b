# Lightning's fine-tuning callback. The backbone starts frozen and outside the optimizer, and joins it as a new group in the third epoch.
# expect: healthy
# needs: lightning
# %%
import lightning as L
import torch
from lightning.pytorch.callbacks import BackboneFinetuning
from torch import nn


class Transfer(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(6, 24), nn.Tanh())
        self.head = nn.Linear(24, 2)

    def forward(self, x):
        return self.head(self.backbone(x))

    def training_step(self, batch, _):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(filter(lambda p: p.requires_grad, self.parameters()), lr=3e-2)


X = torch.randn(128, 6)
y = (X[:, 0] + X[:, 5] > 0).long()
module = Transfer()
pretrained = module.backbone[0].weight.detach().clone()
# %% gradcheck
trainer = L.Trainer(
    max_epochs=5,
    accelerator="cpu",
    callbacks=[BackboneFinetuning(unfreeze_backbone_at_epoch=2)],
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(module, torch.utils.data.DataLoader(list(zip(X, y)), batch_size=16))
# %% verify
assert len(trainer.optimizers[0].param_groups) == 2
assert not torch.equal(module.backbone[0].weight, pretrained)
assert (module(X).argmax(1) == y).float().mean() > 0.9
