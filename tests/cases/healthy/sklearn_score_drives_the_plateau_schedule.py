# A scikit-learn score of the training logits only steers the rate and picks the best weights, which are restored at the end.
# expect: healthy
# needs: sklearn
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn
from sklearn.metrics import average_precision_score

X = torch.randn(80, 5)
y = (X[:, 0] + 0.3 * torch.randn(80) > 0.5).float()
net = nn.Linear(5, 1)
opt = torch.optim.Adam(net.parameters(), lr=0.1)
schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(opt, "max", patience=2)
best = 0
# %% gradcheck
for _ in range(35):
    logits = net(X).squeeze(1)
    score = average_precision_score(y.numpy(), logits.detach().numpy())
    if score > best:
        best, best_state = score, copy.deepcopy(net.state_dict())
    opt.zero_grad()
    F.binary_cross_entropy_with_logits(logits, y).backward()
    opt.step()
    schedule.step(score)
net.load_state_dict(best_state)
# %% verify
assert best > 0.85 and abs(average_precision_score(y, net(X).detach()[:, 0]) - best) < 1e-9
