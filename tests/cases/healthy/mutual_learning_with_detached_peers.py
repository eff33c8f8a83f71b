# Two classifiers teach each other, each imitating the other's detached prediction.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(64, 6)
y = X[:, :3].argmax(1)
nets = [nn.Linear(6, 3), nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 3))]
opts = [torch.optim.Adam(n.parameters(), lr=0.05) for n in nets]
# %% gradcheck
for _ in range(30):
    outputs = [n(X) for n in nets]
    for i, opt in enumerate(opts):
        peer = outputs[1 - i].detach().softmax(1)
        loss = F.cross_entropy(outputs[i], y) + F.kl_div(outputs[i].log_softmax(1), peer, reduction="batchmean")
        opt.zero_grad()
        loss.backward()
        opt.step()
# %% verify
assert all((n(X).argmax(1) == y).float().mean() > 0.9 for n in nets)
