# Two task losses share a trunk and each calls backward. The second call finds the trunk's graph freed.
# expect: graph-reused
# %%
import torch
import torch.nn.functional as F
from torch import nn

trunk, age, kind = nn.Sequential(nn.Linear(6, 8), nn.Tanh()), nn.Linear(8, 1), nn.Linear(8, 3)
optimizer = torch.optim.Adam(nn.ModuleList([trunk, age, kind]).parameters())
# %% gradcheck
for x in torch.randn(4, 16, 6):
    shared = trunk(x)  # BLAME
    age_loss = F.mse_loss(age(shared), x[:, :1])
    kind_loss = F.cross_entropy(kind(shared), x[:, 1:4].argmax(1))  # BLAME
    optimizer.zero_grad()
    age_loss.backward()  # BUG
    kind_loss.backward()  # BUG
    # FIX (age_loss + kind_loss).backward()
    optimizer.step()
# %% verify
assert kind.weight in optimizer.state
