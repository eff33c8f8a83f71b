# SwAV. Sinkhorn assignments are made in place without gradients, and the prototypes' gradient is dropped during the first steps.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

encoder = nn.Sequential(nn.Linear(6, 24), nn.ReLU(), nn.Linear(24, 8))
prototypes = nn.Linear(8, 4, bias=False)
optimizer = torch.optim.Adam([*encoder.parameters(), *prototypes.parameters()], lr=1e-2)
data = (2 * torch.randn(4, 6)).repeat(16, 1)
initial = F.normalize(prototypes.weight.detach(), dim=1)


@torch.no_grad()
def sinkhorn(scores):
    q = (scores / 0.05).exp()
    for _ in range(3):
        q /= q.sum(0, keepdim=True)
        q /= q.sum(1, keepdim=True)
    return q


# %% gradcheck
losses = []
for step in range(70):
    with torch.no_grad():
        prototypes.weight.copy_(F.normalize(prototypes.weight, dim=1))
    a, b = (prototypes(F.normalize(encoder(data + 0.3 * torch.randn_like(data)))) for _ in range(2))
    loss = F.cross_entropy(a / 0.1, sinkhorn(b)) + F.cross_entropy(b / 0.1, sinkhorn(a))
    optimizer.zero_grad()
    loss.backward()
    if step < 30:
        prototypes.weight.grad = None
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < 0.3 * losses[0] and a.argmax(1).unique().numel() == 4
assert not torch.allclose(prototypes.weight, initial, atol=1e-2)
