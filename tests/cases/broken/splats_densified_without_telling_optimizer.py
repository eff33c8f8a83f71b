# More basis points are appended midway by making a new Parameter. From then on the centres stand still.
# expect: not-optimized
# names: centres
# %%
import torch
from torch import nn


class Splats(nn.Module):
    def __init__(self):
        super().__init__()
        self.centres, self.gain = nn.Parameter(torch.randn(4)), nn.Parameter(torch.ones(()))

    def forward(self, x):
        return self.gain * torch.exp(-(x[:, None] - self.centres).square()).mean(1)

    def densify(self):
        old = self.centres.detach()
        self.centres = nn.Parameter(torch.cat([old, old + 0.1 * torch.randn_like(old)]))  # BLAME


x = torch.linspace(-2, 2, 40)
y = torch.cos(2 * x).square()
model = Splats()
optimizer = torch.optim.Adam(model.parameters(), lr=3e-2)  # BLAME
# %% gradcheck
for step in range(12):
    if step == 4:
        model.densify()  # BLAME
        # FIX optimizer = torch.optim.Adam(model.parameters(), lr=3e-2)
        start = model.centres.detach().clone()
    model.zero_grad()
    (model(x) - y).square().mean().backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model.centres)
