# The second term of the loss sits on a line of its own without brackets, so the auxiliary head gets nothing.
# expect: unused-parameter
# names: auxiliary.weight
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

net = nn.ModuleDict({"body": nn.Linear(5, 8), "main": nn.Linear(8, 3), "auxiliary": nn.Linear(8, 5)})
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
x, y = torch.randn(24, 5), torch.randint(3, (24,))
# %% gradcheck
for step in range(5):
    hidden = net.body(x).relu()
    loss = F.cross_entropy(net.main(hidden), y)  # BLAME
    +0.4 * F.mse_loss(net.auxiliary(hidden), x)  # BUG
    # FIX loss = loss + 0.4 * F.mse_loss(net.auxiliary(hidden), x)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert net.auxiliary.weight.grad is not None
