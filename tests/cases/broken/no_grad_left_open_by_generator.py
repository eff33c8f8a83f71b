# A generator yields predictions from inside no_grad and is left suspended. The training that follows raises.
# expect: grad-disabled
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(4, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x, y = torch.randn(24, 4), torch.randint(2, (24,))


def predictions(batches):
    for batch in batches:
        with torch.no_grad():  # BLAME
            guess = model(batch).argmax(1)
            yield guess  # BUG
        # FIX yield guess


# %% gradcheck
preview = predictions(x.split(8))
print(next(preview))  # BLAME
for step in range(4):
    optimizer.zero_grad()
    F.cross_entropy(model(x), y).backward()
    optimizer.step()
# %% verify
assert model.weight.grad is not None
