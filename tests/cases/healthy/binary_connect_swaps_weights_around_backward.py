# BinaryConnect. Weights are replaced by scaled signs through .data for forward and backward, then restored before the step.
# expect: healthy
# %%
import torch
from torch import nn

model = nn.Sequential(
    nn.Linear(8, 48, bias=False), nn.BatchNorm1d(48), nn.Hardtanh(), nn.Linear(48, 2)
)
binary = [model[0].weight, model[3].weight]
X = torch.randn(192, 8)
y = (X[:, :4].sum(1) > 0).long()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)


def binarise():
    saved = [w.data.clone() for w in binary]
    for w in binary:
        w.data = w.data.sign() * w.data.abs().mean()
    return saved


# %% gradcheck
for _ in range(60):
    real_valued = binarise()
    loss = nn.functional.cross_entropy(model(X), y)
    optimizer.zero_grad()
    loss.backward()
    for w, saved in zip(binary, real_valued):
        w.data.copy_(saved)
    optimizer.step()
    for w in binary:
        w.data.clamp_(-1, 1)
# %% verify
binarise()
assert all(w.unique().numel() == 2 for w in binary)
assert (model(X).argmax(1) == y).float().mean() > 0.93
