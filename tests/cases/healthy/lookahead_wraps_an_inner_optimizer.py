# Lookahead wraps RAdam and pulls the weights back every fifth step. RAdam's first adaptive steps are very small.
# expect: healthy
# %%
import torch
from torch import nn


class Lookahead:
    def __init__(self, inner, period=5, pull=0.5):
        self.inner, self.period, self.pull, self.count = inner, period, pull, 0
        self.pairs = [(p, p.data.clone()) for group in inner.param_groups for p in group["params"]]

    def zero_grad(self):
        for fast, _ in self.pairs:
            if fast.grad is not None:
                fast.grad.detach_()
                fast.grad.data.zero_()

    def step(self):
        self.inner.step()
        self.count += 1
        if self.count % self.period == 0:
            for fast, slow in self.pairs:
                slow.lerp_(fast.data, self.pull)
                fast.data.copy_(slow)


model = nn.Sequential(nn.Linear(4, 16), nn.Mish(), nn.Linear(16, 1))
X = torch.randn(100, 4)
y = X[:, :1] - X[:, 1:2].abs()
optimizer = Lookahead(torch.optim.RAdam(model.parameters(), lr=0.1))
# %% gradcheck
for _ in range(120):
    optimizer.zero_grad()
    loss = nn.functional.smooth_l1_loss(model(X), y)
    loss.backward()
    optimizer.step()
# %% verify
assert loss < 0.03
assert all(torch.equal(fast, slow) for fast, slow in optimizer.pairs)
