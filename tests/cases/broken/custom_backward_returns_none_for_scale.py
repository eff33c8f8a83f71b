# A custom Function's backward returns None for the learned step size, which therefore never changes.
# expect: graph-cut unused-parameter zero-gradient
# names: step_size
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Quantise(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, size):
        ctx.save_for_backward(x / size)
        return (x / size).round() * size

    @staticmethod
    def backward(ctx, upstream):
        (ratio,) = ctx.saved_tensors
        return upstream, None  # BUG
        # FIX return upstream, (upstream * (ratio.round() - ratio)).sum()


layer, step_size = nn.Linear(4, 2), nn.Parameter(torch.tensor(0.5))
optimizer = torch.optim.Adam([*layer.parameters(), step_size], lr=0.01)
# %% gradcheck
for x in torch.randn(6, 16, 4):
    optimizer.zero_grad()
    F.mse_loss(Quantise.apply(layer(x), step_size), x[:, :2]).backward()  # BLAME
    optimizer.step()
# %% verify
assert step_size != 0.5
