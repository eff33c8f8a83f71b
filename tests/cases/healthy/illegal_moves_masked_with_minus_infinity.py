# A policy learns visit counts with illegal moves set to minus infinity in place. Masked entries are zeroed before any product.
# expect: healthy
# %%
import torch
from torch import nn

net = nn.Sequential(nn.Linear(9, 32), nn.ReLU(inplace=True), nn.Linear(32, 9))
boards = torch.randint(-1, 2, (128, 9)).float()
boards[torch.arange(128), torch.randint(9, (128,))] = 0
illegal = boards != 0
visits = (2 * boards.roll(1, 1)).masked_fill(illegal, float("-inf")).softmax(1)
optimizer = torch.optim.AdamW(net.parameters(), lr=2e-2)
# %% gradcheck
gaps = []
for _ in range(60):
    logits = net(boards)
    logits[illegal] = float("-inf")
    log_policy = logits.log_softmax(1).masked_fill(illegal, 0.0)
    loss = (torch.xlogy(visits, visits) - visits * log_policy).sum(1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    gaps.append(loss.item())
# %% verify
assert gaps[-1] < 0.1 * gaps[0]
assert all(p.grad.isfinite().all() for p in net.parameters())
assert not logits.softmax(1)[illegal].any()
