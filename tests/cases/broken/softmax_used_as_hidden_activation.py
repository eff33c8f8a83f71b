# Softmax follows every hidden layer. The first layers get almost no gradient and accuracy stays at chance.
# expect: vanishing-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Deep(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(8, 48)] + [nn.Linear(48, 48) for _ in range(4)])
        self.out = nn.Linear(48, 2)

    def forward(self, x):
        for layer in self.layers:
            x = F.softmax(layer(x), dim=1)  # BUG
            # FIX x = torch.tanh(layer(x))
        return self.out(x)

X = torch.randn(100, 8)
y = (X[:, 0] > 0).long()
net, history = Deep(), []
opt = torch.optim.SGD(net.parameters(), 0.1, momentum=0.8)
# %% gradcheck
for epoch in range(40):
    opt.zero_grad()
    loss = F.cross_entropy(net(X), y)
    loss.backward()
    opt.step()
    history.append(loss.item())
# %% verify
assert history[-1] < 0.3
