# The discriminator is frozen for the generator's step and never unfrozen. The second round raises.
# expect: frozen
# %%
import torch
from torch import nn

G, D = nn.Linear(2, 4), nn.Sequential(nn.Linear(4, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
opt_g, opt_d = torch.optim.Adam(G.parameters()), torch.optim.Adam(D.parameters())


def set_trainable(net, flag):
    for p in net.parameters():
        p.requires_grad = flag  # BLAME


# %% gradcheck
for step in range(4):
    fake = G(torch.randn(16, 2))
    # FIX set_trainable(D, True)
    opt_d.zero_grad()
    ((D(torch.randn(16, 4) + 1) - 1).square().mean() + D(fake.detach()).square().mean()).backward()
    opt_d.step()
    set_trainable(D, False)  # BLAME
    opt_g.zero_grad()
    (D(fake) - 1).square().mean().backward()
    opt_g.step()
# %% verify
assert step == 3
