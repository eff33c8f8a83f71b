# Only the last layer learns: the function given to vmap detaches its features.
# expect: graph-cut
# names: body.weight
# %%
import torch
from torch import nn
from torch.func import vmap

body, head, x = nn.Linear(3, 8), nn.Linear(8, 1), torch.randn(16, 3)
start = body.weight.detach().clone()
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)


def predict(row):
    features = body(row).tanh().detach()  # BUG
    # FIX features = body(row).tanh()
    return head(features)


# %% gradcheck
for step in range(4):
    optimizer.zero_grad()
    (vmap(predict)(x) - x[:, :1]).square().mean().backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, body.weight)
