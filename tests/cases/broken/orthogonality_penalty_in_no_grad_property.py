# A property written for monitoring, under no_grad, is later added to the loss as a regulariser.
# expect: grad-disabled
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Projection(nn.Linear):
    @property
    @torch.no_grad()  # BUG
    def skew(self):  # BLAME
        return (self.weight @ self.weight.T - torch.eye(self.out_features)).square().sum()  # BLAME


model = Projection(6, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
# %% gradcheck
for x in torch.randn(6, 16, 6):
    loss = F.cross_entropy(model(x), x[:, :3].argmax(1)) + 0.5 * model.skew  # BLAME
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert model.skew.requires_grad
