# The objective subtracts the frozen teacher's entropy so that it reads as a KL divergence. That term is constant.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

teacher, student = nn.Linear(5, 3).requires_grad_(False), nn.Linear(5, 3)
optimizer = torch.optim.Adam(student.parameters(), lr=0.05)
# %% gradcheck
for x in torch.randn(25, 24, 5):
    wanted = teacher(x).softmax(1)
    entropy = torch.special.entr(wanted).sum(1).mean().item()
    loss = F.cross_entropy(student(x), wanted) - entropy
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert 0 <= loss < 0.05
