# Top-1 routing: experts sit out some steps, and the balance loss multiplies counts by probabilities.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

router, experts = nn.Linear(4, 4, bias=False), nn.ModuleList(nn.Linear(4, 4) for _ in range(4))
optimizer = torch.optim.Adam([*router.parameters(), *experts.parameters()], lr=0.01)
# %% gradcheck
for x in torch.randn(20, 5, 4):
    probabilities = router(x).softmax(1)
    gate, chosen = probabilities.max(1)
    out = torch.zeros_like(x)
    for index in chosen.unique().tolist():
        rows = chosen == index
        out[rows] = gate[rows, None] * experts[index](x[rows])
    load = torch.bincount(chosen, minlength=4) / len(x)
    loss = F.mse_loss(out, x.flip(1)) + 0.1 * (load * probabilities.mean(0)).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert all(expert.weight in optimizer.state for expert in experts)
