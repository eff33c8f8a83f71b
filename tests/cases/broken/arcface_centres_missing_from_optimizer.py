# The margin loss has class centres of its own, but the optimizer was given the network only.
# expect: not-optimized
# names: centres
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn


class CosineLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.centres = nn.Parameter(torch.randn(4, 6))

    def forward(self, embeddings, labels):
        cosine = F.normalize(embeddings) @ F.normalize(self.centres).T
        return F.cross_entropy(8 * (cosine - 0.2 * F.one_hot(labels, 4)), labels)


net, criterion = nn.Linear(10, 6), CosineLoss()
start = criterion.centres.detach().clone()
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)  # BUG
# FIX optimizer = torch.optim.Adam([*net.parameters(), *criterion.parameters()], lr=0.01)
# %% gradcheck
for x in torch.randn(6, 16, 10):
    optimizer.zero_grad()
    criterion(net(x), x[:, :4].argmax(1)).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, criterion.centres)
