# The output layer is tied to the embedding, the middle layer is lazy, and the padding row gets no gradient.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Embedding(12, 8, padding_idx=0), nn.LazyLinear(8), nn.Tanh(), nn.Linear(8, 12))
model[3].weight = model[0].weight
tokens = torch.randint(12, (16, 5))
losses = []
# %% gradcheck
with torch.no_grad():
    model(tokens)
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
for step in range(10):
    loss = F.cross_entropy(model(tokens).transpose(1, 2), tokens, ignore_index=0)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
