# A dtype complaint was silenced by casting the prediction to the type of the counts. Backward raises.
# expect: graph-cut
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

weather = torch.randn(40, 4)
rentals = (10 + 3 * weather[:, 0]).round().long()
net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
optimizer = torch.optim.RMSprop(net.parameters(), lr=0.01)

def squared_error(pred, target):
    pred = pred.type_as(target)  # BUG
    # FIX target = target.type_as(pred)
    diff = (pred - target).float()
    return torch.mean(diff * diff)
# %% gradcheck
out = net(weather).view(-1)
loss = squared_error(out, rentals)
optimizer.zero_grad()
loss.backward()
optimizer.step()
# %% verify
assert net[0].weight.grad.abs().sum() > 0
