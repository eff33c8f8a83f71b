# Missing readings are replaced by a learned constant, which stays at its initial value.
# expect: graph-cut
# names: fill
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Imputer(nn.Module):
    def __init__(self):
        super().__init__()
        self.fill = nn.Parameter(torch.zeros(1))

    def forward(self, x):
        gaps = x.isnan()
        return x.masked_fill(gaps, self.fill.item())  # BUG
        # FIX return torch.where(gaps, self.fill, x)

X = torch.randn(80, 5) + 2
y = X.sum(1, keepdim=True)
X[torch.rand(80, 5) < 0.2] = float("nan")
model = nn.Sequential(Imputer(), nn.Linear(5, 1))
opt = torch.optim.Adam(model.parameters(), lr=0.05)
# %% gradcheck
for it in range(150):
    loss = F.smooth_l1_loss(model(X), y)
    loss.backward()
    opt.step()
    opt.zero_grad()
    if it % 50 == 0:
        print(it, loss.item(), model[0].fill)
# %% verify
assert model[0].fill.item() != 0
