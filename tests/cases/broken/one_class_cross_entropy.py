# A binary classifier has one output and uses cross-entropy with float targets. The loss is always zero.
# expect: zero-gradient
# %%
import torch
from torch import nn

model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 1))
criterion = nn.CrossEntropyLoss()  # BUG
# FIX criterion = nn.BCEWithLogitsLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
# %% gradcheck
for x in torch.randn(6, 16, 5):
    loss = criterion(model(x), (x[:, :1] > 0).float())  # BLAME
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert model[0].weight.grad.any()
