# Each block has its own loss and optimizer, and hands a detached output to the next.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

blocks = [nn.Sequential(nn.Linear(6, 6), nn.Tanh()) for _ in range(3)]
heads = [nn.Linear(6, 2) for _ in blocks]
optimizers = [torch.optim.Adam([*b.parameters(), *h.parameters()], lr=0.02) for b, h in zip(blocks, heads)]
# %% gradcheck
for x in torch.randn(6, 24, 6):
    y = (x[:, 0] > 0).long()
    for block, head, optimizer in zip(blocks, heads, optimizers):
        x = block(x.detach())
        optimizer.zero_grad()
        F.cross_entropy(head(x), y).backward()
        optimizer.step()
# %% verify
assert all(block[0].weight.grad.any() for block in blocks)
