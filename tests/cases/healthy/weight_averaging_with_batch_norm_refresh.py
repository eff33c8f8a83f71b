# Stochastic weight averaging keeps a trainable-looking copy in no optimizer, and runs it without a backward.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.swa_utils import AveragedModel, update_bn

model = nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))
averaged, batches = AveragedModel(model), torch.randn(10, 24, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
# %% gradcheck
for step, x in enumerate(batches):
    optimizer.zero_grad()
    F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    optimizer.step()
    if step >= 5:
        averaged.update_parameters(model)
update_bn(batches, averaged)
final = F.cross_entropy(averaged(x), (x[:, 0] > 0).long())
# %% verify
assert final < 0.5
