# Edge-popup. The random weights stay frozen for good, and scores learn which half to keep through a top-k with an identity backward.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class TopHalf(torch.autograd.Function):
    @staticmethod
    def forward(ctx, scores):
        mask = torch.zeros_like(scores)
        mask.view(-1)[scores.flatten().argsort()[scores.numel() // 2 :]] = 1
        return mask

    @staticmethod
    def backward(ctx, grad):
        return grad


class Supermask(nn.Linear):
    def __init__(self, n_in, n_out):
        super().__init__(n_in, n_out, bias=False)
        nn.init.kaiming_normal_(self.weight)
        self.weight.requires_grad = False
        self.scores = nn.Parameter(0.1 * torch.randn(n_out, n_in))

    def forward(self, x):
        return F.linear(x, self.weight * TopHalf.apply(self.scores.abs()))


net = nn.Sequential(Supermask(6, 96), nn.ReLU(), Supermask(96, 2))
untouched = net[0].weight.clone()
X = torch.randn(200, 6)
y = (X[:, 0] > X[:, 1]).long()
# %% gradcheck
optimizer = torch.optim.SGD([p for p in net.parameters() if p.requires_grad], lr=0.1, momentum=0.9)
for _ in range(60):
    optimizer.zero_grad()
    F.cross_entropy(net(X), y).backward()
    optimizer.step()
# %% verify
assert torch.equal(net[0].weight, untouched)
assert (net(X).argmax(1) == y).float().mean() > 0.9
