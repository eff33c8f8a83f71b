# Meta-SGD learns its inner rate, but passes it as the scalar alpha of torch.sub.
# expect: graph-cut
# names: inner_rate
# %%
import torch
import torch.nn.functional as F

weight, inner_rate = torch.zeros(3, requires_grad=True), torch.tensor(0.05, requires_grad=True)
optimizer = torch.optim.Adam([weight, inner_rate], lr=0.01)
# %% gradcheck
for task in torch.randn(6, 3) + 1:
    support, query = torch.randn(2, 12, 3)
    (slope,) = torch.autograd.grad(F.mse_loss(support @ weight, support @ task), weight, create_graph=True)
    adapted = torch.sub(weight, slope, alpha=float(inner_rate))  # BUG
    # FIX adapted = weight - inner_rate * slope
    optimizer.zero_grad()
    F.mse_loss(query @ adapted, query @ task).backward()
    optimizer.step()
# %% verify
assert inner_rate.grad is not None
