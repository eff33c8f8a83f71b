# model.zero_grad() does not reach the learned task weights, which are in the optimizer but outside the model.
# expect: stale-gradient
# names: log_variances
# line: optional
# %%
import torch
from torch import nn

model, log_variances = nn.Linear(4, 2), torch.zeros(2, requires_grad=True)
optimizer = torch.optim.Adam([*model.parameters(), log_variances], lr=0.02)
# %% gradcheck
for x in torch.randn(8, 16, 4):
    errors = (model(x) - x[:, :2] * torch.tensor([1.0, 3.0])).square().mean(0)
    (errors * torch.exp(-log_variances) + log_variances).sum().backward()  # BLAME
    optimizer.step()  # BLAME
    model.zero_grad()  # BUG
    # FIX optimizer.zero_grad()
# %% verify
assert log_variances.grad is None
