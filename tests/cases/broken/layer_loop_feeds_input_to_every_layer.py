# A loop passes the original input to each layer, so only the last layer affects the result.
# expect: unused-parameter
# names: layers.0.weight layers.1.weight
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.head = nn.ModuleList(nn.Linear(6, 6) for _ in range(3)), nn.Linear(6, 2)

    def forward(self, x):
        out = x
        for layer in self.layers:
            out = F.gelu(layer(x))  # BUG
            # FIX out = F.gelu(layer(out))
        return self.head(out)


model = Stack()
optimizer = torch.optim.NAdam(model.parameters())
# %% gradcheck
for x in torch.randn(6, 16, 6):
    optimizer.zero_grad()
    F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    optimizer.step()
# %% verify
assert model.layers[0].weight.grad is not None
