# Two fine-tuning steps under bfloat16 autocast at a tiny rate. The weights stay in float32, so the norm's gain moves.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

net = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 2))
X, y = torch.randn(16, 8), torch.randint(2, (16,))
opt = torch.optim.AdamW(net.parameters(), lr=1e-5)
# %% gradcheck
for _ in range(2):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = F.cross_entropy(net(X), y)
    loss.backward()
    opt.step()
    opt.zero_grad(set_to_none=True)
# %% verify
assert (net[1].weight != 1).all()
