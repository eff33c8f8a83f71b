# Architecture weights and network weights take turns. Each optimizer clears the other's leftovers before its turn.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

operations = nn.ModuleList([nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.ReLU()), nn.Identity()])
alphas = torch.zeros(3, requires_grad=True)
opt_weights, opt_alphas = torch.optim.SGD(operations.parameters(), lr=0.1), torch.optim.Adam([alphas], lr=0.05)
# %% gradcheck
for pair in torch.randn(8, 2, 16, 4):
    for optimizer, x in zip((opt_alphas, opt_weights), pair):
        out = sum(share * operation(x) for share, operation in zip(alphas.softmax(0), operations))
        optimizer.zero_grad()
        F.mse_loss(out, x.abs()).backward()
        optimizer.step()
    print("leading:", alphas.argmax().item())
# %% verify
assert alphas.any()
