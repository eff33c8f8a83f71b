# Freezing "encoder" by substring also catches everything else, as the whole model sits under "autoencoder".
# expect: frozen
# needs: accelerate
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from accelerate import Accelerator
from torch.utils.data import DataLoader

class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.autoencoder = nn.ModuleDict({"encoder": nn.Linear(10, 4), "decoder": nn.Linear(4, 10)})

    def forward(self, x):
        return self.autoencoder["decoder"](self.autoencoder["encoder"](x).tanh())

model = Denoiser()
for name, p in model.named_parameters():
    if "encoder" in name:  # BUG
    # FIX if ".encoder." in name:
        p.requires_grad_(False)  # BLAME
acc = Accelerator(cpu=True)
opt = torch.optim.AdamW(model.autoencoder["decoder"].parameters(), 1e-2)
model, opt, dl = acc.prepare(model, opt, DataLoader(torch.randn(24, 10), batch_size=8))
w0 = model.autoencoder["decoder"].weight.detach().clone()
# %% gradcheck
for clean in dl:
    loss = F.mse_loss(model(clean + 0.1 * torch.randn_like(clean)), clean)
    acc.backward(loss)
    opt.step()
    opt.zero_grad()
# %% verify
assert not torch.equal(w0, model.autoencoder["decoder"].weight)
