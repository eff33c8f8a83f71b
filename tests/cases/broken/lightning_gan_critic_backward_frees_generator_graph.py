# Manual optimisation: the critic's loss uses the fake batch with its history, and the generator's backward raises.
# expect: graph-reused
# needs: lightning
# %%
import lightning as L
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

class GAN(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.G = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 3))
        self.D = nn.Sequential(nn.Linear(3, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))

    def training_step(self, real, _):
        g_opt, d_opt = self.optimizers()
        fake = self.G(torch.randn(len(real), 2))  # BLAME
        d_fake = self.D(fake)  # BUG
        # FIX d_fake = self.D(fake.detach())
        d_opt.zero_grad()
        self.manual_backward(F.softplus(d_fake).mean() + F.softplus(-self.D(real)).mean())  # BLAME
        d_opt.step()
        g_loss = F.softplus(-self.D(fake)).mean()
        g_opt.zero_grad()
        self.manual_backward(g_loss)
        g_opt.step()

    def configure_optimizers(self):
        return torch.optim.Adam(self.G.parameters(), 2e-3), torch.optim.Adam(self.D.parameters(), 2e-3)

gan = GAN()
w0 = gan.G[0].weight.detach().clone()
# %% gradcheck
L.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False, accelerator="cpu").fit(gan, DataLoader(torch.randn(32, 3) + 1, 8))
# %% verify
assert not torch.equal(w0, gan.G[0].weight)
