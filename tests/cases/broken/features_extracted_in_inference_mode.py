# Features were extracted in inference mode in an earlier cell. Training a head on them raises.
# expect: grad-disabled
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

backbone = nn.Linear(8, 6).requires_grad_(False)
x, y = torch.randn(24, 8), torch.randint(3, (24,))
with torch.inference_mode():  # BUG
# FIX with torch.no_grad():
    features = backbone(x).relu()  # BLAME
# %%
head = nn.Linear(6, 3)
optimizer = torch.optim.Adam(head.parameters(), lr=0.01)
# %% gradcheck
for step in range(5):
    optimizer.zero_grad()
    F.cross_entropy(head(features), y).backward()  # BLAME
    optimizer.step()
# %% verify
assert head.weight.grad is not None
