# Graph attention over an edge list. The per-node maximum starts at minus infinity and is detached, and messages are summed in place.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class EdgeAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.score = nn.Linear(4, 12), nn.Linear(24, 1, bias=False)
        self.classify = nn.Linear(12, 2)

    def forward(self, x, source, target):
        h = self.project(x)
        e = F.leaky_relu(self.score(torch.cat([h[source], h[target]], 1)), 0.2).squeeze(1)
        peak = e.new_full((len(x),), -torch.inf).scatter_reduce_(0, target, e.detach(), "amax")
        e = (e - peak[target]).exp()
        total = e.new_zeros(len(x)).index_add_(0, target, e)
        out = h.clone()
        out.index_add_(0, target, (e / total[target])[:, None] * h[source])
        return self.classify(F.elu(out))


community = torch.arange(80) % 2
x = torch.randn(80, 4) + community[:, None] - 0.5
target = torch.randint(76, (400,))
source = 2 * torch.randint(40, (400,)) + community[target]
labelled = torch.arange(80) < 40
gnn = EdgeAttention()
optimizer = torch.optim.Adam(gnn.parameters(), lr=1e-2, weight_decay=5e-4)
# %% gradcheck
for epoch in range(40):
    optimizer.zero_grad()
    logits = gnn(x, source, target)
    F.cross_entropy(logits[labelled], community[labelled]).backward()
    optimizer.step()
    accuracy = (logits.argmax(1) == community)[~labelled].float().mean()
# %% verify
assert accuracy > 0.8 and all(p.grad.isfinite().all() for p in gnn.parameters())
