# Evaluation runs in inference mode, and a helper tries to get gradients back with enable_grad.
# expect: grad-disabled
# %%
import torch
from torch import nn

model, x = nn.Linear(4, 1), torch.randn(8, 4)


@torch.enable_grad()
def sensitivity(inputs):
    model(inputs).sum().backward()
    return model.weight.grad.abs()


# %% gradcheck
with torch.inference_mode():  # BUG
# FIX with torch.no_grad():
    scores = sensitivity(x)
# %% verify
assert scores.any()
