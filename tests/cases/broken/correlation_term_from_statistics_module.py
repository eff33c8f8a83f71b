# A correlation bonus is computed by the standard library from two lists and subtracted from the loss.
# expect: graph-cut
# %%
import collections
import statistics

import torch
import torch.nn.functional as F
from torch import nn

model, x = nn.Linear(5, 1), torch.randn(30, 5)
y = x[:, 0] - x[:, 1]
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
recent = collections.deque(maxlen=3)
# %% gradcheck
for step in range(6):
    guess = model(x).squeeze(1)
    agreement = statistics.correlation(guess.tolist(), y.tolist())  # BUG
    # FIX agreement = torch.corrcoef(torch.stack([guess, y]))[0, 1]
    loss = F.l1_loss(guess, y)
    loss -= 2 * agreement
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    recent.append(loss.item())
    print(statistics.mean(recent))
# %% verify
assert torch.is_tensor(agreement)
