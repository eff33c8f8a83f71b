# A simulation writes each state into a preallocated tensor from which the next step reads.
# expect: inplace-modified
# %%
import torch
import torch.nn.functional as F

growth = torch.tensor(0.2, requires_grad=True)
observed = torch.sigmoid(torch.arange(8) * 0.6 - 2)
optimizer = torch.optim.Adam([growth], lr=0.02)
# %% gradcheck
for step in range(4):
    path = torch.full((8,), 0.12)
    for t in range(7):
        now = path[t]  # BUG
        # FIX now = path[t].clone()
        path[t + 1] = now + growth * now * (1 - now)  # BLAME
    optimizer.zero_grad()
    F.mse_loss(path, observed).backward()
    optimizer.step()
# %% verify
assert growth > 0.2
