# Embeddings were exported to NumPy in an earlier cell. The encoder is in the optimizer but is never fine-tuned.
# expect: graph-cut unused-parameter
# names: encoder.weight
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.ModuleDict({"encoder": nn.Linear(7, 9), "head": nn.Linear(9, 3)})
x, y = torch.randn(30, 7), torch.randint(3, (30,))
cached = model.encoder(x).tanh().detach().numpy()  # BLAME
# %%
groups = [{"params": model.encoder.parameters(), "lr": 1e-3}, {"params": model.head.parameters()}]
optimizer = torch.optim.Adam(groups, lr=1e-2)
# %% gradcheck
for epoch in range(6):
    features = torch.from_numpy(cached)  # BUG
    # FIX features = model.encoder(x).tanh()
    loss = F.cross_entropy(model.head(features), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert model.encoder.weight.grad is not None
