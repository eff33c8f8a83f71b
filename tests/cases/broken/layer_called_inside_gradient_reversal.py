# The adapter layer is applied inside the forward of a gradient-reversal Function, where nothing is recorded.
# expect: grad-disabled graph-cut
# names: adapter.weight
# %%
import torch
from torch import nn

model = nn.ModuleDict(dict(features=nn.Linear(4, 6), adapter=nn.Linear(6, 6), domain=nn.Linear(6, 2)))
start = model.adapter.weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x, domain = torch.randn(16, 4), torch.arange(16) % 2


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, hidden):
        return model.adapter(hidden)  # BUG
        # FIX return hidden.clone()

    @staticmethod
    def backward(ctx, upstream):
        return -upstream


# %% gradcheck
for step in range(5):
    hidden = model.features(x).tanh()
    flipped = Reverse.apply(hidden)  # BUG
    # FIX flipped = model.adapter(Reverse.apply(hidden))
    loss = nn.functional.cross_entropy(model.domain(flipped.tanh()), domain)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model.adapter.weight)
