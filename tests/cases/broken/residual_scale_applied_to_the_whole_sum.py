# The residual scale of 0.1 multiplies the skip path too, so each block shrinks the gradient tenfold.
# expect: vanishing-gradient
# line: optional
# %%
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 4, 3, padding=1)

    def forward(self, x):
        return (x + self.conv(x).tanh()) * 0.1  # BUG
        # FIX return x + self.conv(x).tanh() * 0.1


model = nn.Sequential(*[Block() for _ in range(14)])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
clean = torch.randn(6, 4, 10)
noisy = clean + 0.3 * torch.randn_like(clean)
# %% gradcheck
for step in range(4):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(noisy), clean).backward()
    optimizer.step()
# %% verify
assert model[0].conv.weight.grad.norm() > 1e-3 * model[-1].conv.weight.grad.norm()
