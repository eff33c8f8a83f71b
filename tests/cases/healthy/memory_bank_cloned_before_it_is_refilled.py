# Instance discrimination reads a clone of its memory bank, so the bank can be refilled before backward.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

X = torch.randn(32, 8)
net = nn.Linear(8, 6)
bank = F.normalize(torch.randn(32, 6))
opt = torch.optim.Adam(net.parameters(), lr=0.02)
losses = []
# %% gradcheck
for epoch in range(12):
    for index in torch.randperm(32).split(16):
        q = F.normalize(net(X[index] + 0.05 * torch.randn(16, 8)))
        logits = q @ bank.clone().T / 0.2
        with torch.no_grad():
            bank.index_copy_(0, index, F.normalize(bank[index] + q))
        loss = F.cross_entropy(logits, index)
        opt.zero_grad()
        loss.backward()
        opt.step()
        losses.append(loss.item())
# %% verify
assert losses[-1] < 0.5 * losses[0]
