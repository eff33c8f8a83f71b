# Accelerate prepares a regressor and a classifier that share nothing. They accumulate together and are clipped when gradients sync.
# expect: healthy
# needs: accelerate
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
X = torch.randn(56, 4)
reg, clf = nn.Linear(4, 1), nn.Linear(4, 2)
reg, clf, reg_opt, clf_opt, loader = accelerator.prepare(reg, clf, torch.optim.SGD(reg.parameters(), lr=0.3), torch.optim.Adam(clf.parameters(), lr=0.1), DataLoader(TensorDataset(X), batch_size=8))
# %% gradcheck
for epoch in range(6):
    for (xb,) in loader:
        with accelerator.accumulate(reg, clf):
            accelerator.backward(F.mse_loss(reg(xb), xb[:, :1]))
            accelerator.backward(F.cross_entropy(clf(xb), (xb[:, 1] > 0).long()))
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(reg.parameters(), 1.0)
            for opt in (reg_opt, clf_opt):
                opt.step()
                opt.zero_grad()
# %% verify
assert F.mse_loss(reg(X), X[:, :1]) < 0.02 and (clf(X).argmax(1) == (X[:, 1] > 0)).float().mean() > 0.85
