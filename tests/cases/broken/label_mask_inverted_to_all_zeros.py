# A padding mask is used as if it marked the real steps. With no padding in the data, the loss is zero from the start.
# expect: zero-gradient
# %%
import torch
from torch import nn

model = nn.Sequential(nn.Embedding(12, 6, padding_idx=0), nn.Linear(6, 4))
start = model[1].weight.detach().clone()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
tokens, tags = torch.randint(1, 12, (6, 5)), torch.randint(4, (6, 5))
# %% gradcheck
for step in range(5):
    counted = (tokens == 0).float()  # BUG
    # FIX counted = (tokens != 0).float()
    errors = nn.functional.cross_entropy(model(tokens).transpose(1, 2), tags, reduction="none")
    loss = (errors * counted).sum() / counted.sum().clamp(min=1)  # BLAME
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model[1].weight)
