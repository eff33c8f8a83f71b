# Self-training uses the argmax of the logits as the target for those same logits on unlabelled points.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

y = torch.arange(90) % 3
X = 3 * torch.eye(3, 5)[y] + 0.7 * torch.randn(90, 5)
net = nn.Linear(5, 3)
opt = torch.optim.SGD(net.parameters(), lr=0.2)
# %% gradcheck
for step in range(30):
    logits = net(X)
    _, predicted = torch.max(logits.data, 1)
    loss = F.cross_entropy(logits[:12], y[:12])
    loss += min(step / 30, 0.5) * F.cross_entropy(logits[12:], predicted[12:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    accuracy = (predicted == y).sum().item() / len(y)
# %% verify
assert accuracy > 0.9
