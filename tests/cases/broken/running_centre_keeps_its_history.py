# A running mean of the features is updated with tracked values, which ties each step to the one before.
# expect: graph-reused
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Centred(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(5, 3, bias=False)
        self.register_buffer("centre", torch.zeros(3))

    def forward(self, x):
        features = self.layer(x).tanh()
        self.centre = 0.9 * self.centre + 0.1 * features.mean(0)  # BUG
        # FIX self.centre = 0.9 * self.centre + 0.1 * features.detach().mean(0)
        return features - self.centre  # BLAME


model = Centred()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for x in torch.randn(4, 16, 5):
    optimizer.zero_grad()
    F.cross_entropy(model(x), x[:, :3].argmax(1)).backward()
    optimizer.step()
# %% verify
assert not model.centre.requires_grad
