# A Lightning GAN toggles to the critic's optimizer and never toggles back. The generator's backward raises.
# expect: frozen
# needs: lightning
# %%
import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Gan(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.generator = nn.Linear(3, 4)
        self.critic = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))

    def training_step(self, real, _):
        for_generator, for_critic = self.optimizers()
        noise = torch.randn(len(real), 3)
        self.toggle_optimizer(for_critic)  # BLAME
        loss = F.softplus(-self.critic(real)).mean() + F.softplus(self.critic(self.generator(noise))).mean()
        for_critic.zero_grad()
        self.manual_backward(loss)
        for_critic.step()
        # FIX self.untoggle_optimizer(for_critic)
        self.toggle_optimizer(for_generator)  # BLAME
        loss = F.softplus(-self.critic(self.generator(noise))).mean()
        for_generator.zero_grad()
        self.manual_backward(loss)
        for_generator.step()
        self.untoggle_optimizer(for_generator)

    def configure_optimizers(self):
        return [torch.optim.Adam(net.parameters(), lr=1e-2) for net in (self.generator, self.critic)]


model = Gan()
start = model.generator.weight.detach().clone()
quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False)
# %% gradcheck
lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet).fit(model, DataLoader(torch.randn(32, 4) + 2, batch_size=8))
# %% verify
assert not torch.equal(start, model.generator.weight)
