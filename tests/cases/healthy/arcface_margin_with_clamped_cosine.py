# An additive angular margin takes acos of cosines that are clamped away from 1. Class centres start on samples.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

labels = torch.arange(48) % 4
X = torch.randn(4, 8)[labels] + 0.7 * torch.randn(48, 8)
embed = nn.Linear(8, 6)
centres = nn.Parameter(embed(X[:4]).detach().clone())
opt = torch.optim.Adam([*embed.parameters(), centres], lr=0.02)
losses = []
# %% gradcheck
for _ in range(30):
    cosine = F.linear(F.normalize(embed(X)), F.normalize(centres))
    theta = cosine.clamp(-1 + 1e-6, 1 - 1e-6).acos()
    theta = theta + 0.3 * F.one_hot(labels, 4)
    loss = F.cross_entropy(10 * theta.cos(), labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < 0.5 * losses[0] and centres.grad.isfinite().all()
