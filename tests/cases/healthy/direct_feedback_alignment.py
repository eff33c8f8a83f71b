# Direct feedback alignment. Each layer gets a detached input and is sent the output error through a fixed random matrix.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Aligned(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.ModuleList([nn.Linear(6, 24), nn.Linear(24, 24)])
        self.out = nn.Linear(24, 3)
        self.feedback = nn.Parameter(torch.randn(2, 3, 24) / 5, requires_grad=False)

    def forward(self, x):
        self.activity = []
        for layer in self.hidden:
            self.activity.append(torch.tanh(layer(x)))
            x = self.activity[-1].detach()
        return self.out(x)


net = Aligned()
first_layer = net.hidden[0].weight.detach().clone()
X = torch.randn(150, 6)
y = X[:, 1:4].argmax(1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.2, momentum=0.8)
# %% gradcheck
for _ in range(60):
    optimizer.zero_grad()
    logits = net(X)
    logits.retain_grad()
    F.cross_entropy(logits, y).backward()
    torch.autograd.backward(net.activity, [logits.grad @ B for B in net.feedback])
    optimizer.step()
# %% verify
assert (net(X).argmax(1) == y).float().mean() > 0.93
assert (net.hidden[0].weight - first_layer).norm() > 0.5
