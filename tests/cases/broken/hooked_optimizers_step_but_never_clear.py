# Each parameter is stepped from a hook as soon as its gradient arrives, but the hook does not clear that gradient.
# expect: stale-gradient
# line: optional
# %%
import torch
from torch import nn

model = nn.Linear(4, 1)
optimizers = {p: torch.optim.SGD([p], lr=0.05) for p in model.parameters()}
x, y = torch.randn(16, 4), torch.randn(16, 1) + 2


def step_now(p):
    optimizers[p].step()  # BLAME
    # FIX optimizers[p].zero_grad()


for p in model.parameters():
    p.register_post_accumulate_grad_hook(step_now)
# %% gradcheck
for step in range(8):
    bias_before = model.bias.detach().clone()
    residual = model(x) - y
    residual.square().mean().backward()  # BLAME
# %% verify
assert torch.allclose(bias_before - model.bias, 0.05 * 2 * residual.mean(), atol=1e-5)
