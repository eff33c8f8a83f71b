# A tagger runs on every batch but moves on without a backward when no token in the batch has a label.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

tokens = torch.randint(12, (8, 6, 5))
tags = tokens % 3
tags[[0, 3, 7]] = -100
net = nn.Sequential(nn.Embedding(12, 8), nn.Linear(8, 3))
opt = torch.optim.Adam(net.parameters(), lr=0.05)
losses = []
# %% gradcheck
for epoch in range(4):
    for xb, yb in zip(tokens, tags):
        opt.zero_grad()
        logits = net(xb)
        active = yb != -100
        if not active.any():
            continue
        loss = F.cross_entropy(logits[active], yb[active])
        loss.backward()
        opt.step()
        losses.append(loss.item())
# %% verify
assert len(losses) == 20 and losses[-1] < 0.2 * losses[0]
