# A decoder is sometimes fed its own argmax as the next token. Every step's logits still reach the loss.
# expect: healthy
# %%
import random

import torch
import torch.nn.functional as F
from torch import nn

embed, cell, out = nn.Embedding(6, 8), nn.GRUCell(8, 8), nn.Linear(8, 6)
optimizer = torch.optim.Adam(nn.ModuleList([embed, cell, out]).parameters(), lr=0.03)
sequences = (torch.arange(5) + torch.randint(6, (12, 1))) % 6
losses = []
# %% gradcheck
for step in range(10):
    token, state, loss = sequences[:, 0], None, 0.0
    for t in range(1, 5):
        state = cell(embed(token), state)
        logits = out(state)
        loss += F.cross_entropy(logits, sequences[:, t])
        token = sequences[:, t] if random.random() < 0.5 else logits.topk(1).indices.squeeze(1).detach()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
