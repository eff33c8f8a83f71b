# After a warm-up, the loop switches to hard-example mining that sorts the losses as numbers. Learning stops there.
# expect: graph-cut
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, x = nn.Linear(5, 3), torch.randn(24, 5)
y = x[:, :3].argmax(1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def hardest(losses, count):
    worst = sorted((value.item() for value in losses), reverse=True)[:count]  # BUG
    return torch.tensor(worst, requires_grad=True).mean()  # BUG
    # FIX return losses.topk(count).values.mean()


# %% gradcheck
for step in range(60):
    losses = F.cross_entropy(model(x), y, reduction="none")
    loss = losses.mean() if step < 45 else hardest(losses, 8)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert model.weight.grad is not None
