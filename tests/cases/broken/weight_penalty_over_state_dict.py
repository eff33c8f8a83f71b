# An L1 penalty is summed over state_dict(), whose tensors are detached. No weight is pushed towards zero.
# expect: graph-cut
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(10, 1)
x = torch.randn(64, 10)
y = 2 * x[:, :1]
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
# %% gradcheck
for step in range(8):
    weights = model.state_dict().values()  # BUG
    # FIX weights = model.parameters()
    penalty = sum(w.abs().sum() for w in weights)  # BLAME
    loss = F.mse_loss(model(x), y) + 0.1 * penalty
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{loss:.3f}", (model.weight.abs() < 0.01).sum().item())
# %% verify
assert penalty.requires_grad
