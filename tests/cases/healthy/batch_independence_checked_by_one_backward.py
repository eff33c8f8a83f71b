# A time-major encoder gets transposed batch-first data. One backward from the first sample shows that no other sample affects it.
# expect: healthy
# %%
import torch
from torch import nn

encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0)
head = nn.Linear(8, 1)
x = torch.randn(5, 5, 8, requires_grad=True)
# %% gradcheck
out = head(encoder(x.transpose(0, 1)).mean(0))
out[0].sum().backward()
# %% verify
assert x.grad[0].any() and not x.grad[1:].any()
