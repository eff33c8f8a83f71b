# A hand-written log-sum-exp subtracts the maximum as a float and adds it back to the loss. The gradient is exact.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, x = nn.Linear(4, 3), torch.randn(20, 4)
y = x[:, :3].argmax(1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)


def cross_entropy(logits):
    peak = logits.max().item()
    return (logits - peak).exp().sum(1).log().mean() + peak - logits[range(len(y)), y].mean()


# %% gradcheck
for step in range(8):
    optimizer.zero_grad()
    cross_entropy(model(x)).backward()
    optimizer.step()
# %% verify
ours, reference = cross_entropy(model(x)), F.cross_entropy(model(x), y)
assert torch.allclose(*(torch.autograd.grad(v, model.weight)[0] for v in (ours, reference)), atol=1e-5)
