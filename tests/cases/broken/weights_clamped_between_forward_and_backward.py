# A non-negativity constraint is applied right after the forward pass, to weights that backward still needs.
# expect: inplace-modified
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

@torch.no_grad()
def project(model):
    for m in model.modules():
        if isinstance(m, nn.Linear):
            m.weight.clamp_(min=0)  # BLAME

model = nn.Sequential(nn.Linear(3, 8), nn.Softplus(), nn.Linear(8, 1))
opt = torch.optim.Adam(model.parameters(), 0.02)
x = torch.rand(40, 3)
# %% gradcheck
for epoch in range(10):
    opt.zero_grad()
    loss = F.mse_loss(model(x), x.sum(1, keepdim=True))
    project(model)  # BUG
    loss.backward()
    opt.step()
    # FIX project(model)
# %% verify
assert model[2].weight.min() >= 0
