# Pseudo-labels count only above a confidence threshold, so the unlabelled term is exactly zero in the first steps.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(4, 2)
labelled, unlabelled = torch.randn(16, 4), torch.randn(48, 4)
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
used = []
# %% gradcheck
for step in range(25):
    confidence, pseudo = model(unlabelled).detach().softmax(1).max(1)
    mask = confidence.ge(0.97).float()
    strong = model(unlabelled + 0.3 * torch.randn_like(unlabelled))
    extra = (F.cross_entropy(strong, pseudo, reduction="none") * mask).mean()
    optimizer.zero_grad()
    (F.cross_entropy(model(labelled), (labelled[:, 0] > 0).long()) + extra).backward()
    optimizer.step()
    used.append(int(mask.sum()))
# %% verify
assert used[0] == 0 and used[-1] > 0
