# Twenty-four plain convolutions with the default initialisation: the skip connection was left out of the block.
# expect: vanishing-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class ResBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Conv1d(8, 8, 3, padding=1), nn.Conv1d(8, 8, 3, padding=1)

    def forward(self, x):
        out = self.b(F.leaky_relu(self.a(x)))
        return F.leaky_relu(out)  # BUG
        # FIX return F.leaky_relu(x + out)

net = nn.Sequential(nn.Conv1d(1, 8, 1), *[ResBlock() for _ in range(12)], nn.Conv1d(8, 1, 1))
x = torch.randn(8, 1, 12)
opt = torch.optim.SGD(net.parameters(), 0.02)
history = []
# %% gradcheck
for step in range(25):
    opt.zero_grad()
    loss = F.mse_loss(net(x), x)
    loss.backward()
    opt.step()
    history.append(loss.item())
# %% verify
assert history[-1] < 0.5 * history[0]
