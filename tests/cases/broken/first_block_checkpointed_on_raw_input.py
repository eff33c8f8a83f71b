# The first block is checkpointed in the reentrant way. Its input needs no gradient, so the block gets none.
# expect: grad-disabled graph-cut frozen
# names: stem.0.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Sequential(nn.Linear(5, 12), nn.GELU()), nn.Linear(12, 2)

    def forward(self, x):
        hidden = checkpoint(self.stem, x, use_reentrant=True)  # BUG
        # FIX hidden = checkpoint(self.stem, x, use_reentrant=False)
        return self.head(hidden)


model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for x in torch.randn(5, 16, 5):
    optimizer.zero_grad()
    F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    optimizer.step()
# %% verify
assert model.stem[0].weight.grad is not None
