# A trajectory is optimised directly, and its fixed start is written into the leaf inside the loop.
# expect: inplace-modified
# %%
import torch

path = torch.randn(10, 2, requires_grad=True)
start, goal = torch.zeros(2), torch.tensor([3.0, 1.0])
opt = torch.optim.Adam([path], lr=0.1)
history = []
# %% gradcheck
for it in range(30):
    path[0] = start  # BUG
    # FIX with torch.no_grad():
    # FIX     path[0] = start
    cost = path.diff(dim=0).pow(2).sum() + (path[-1] - goal).pow(2).sum()
    opt.zero_grad()
    cost.backward()
    opt.step()
    history.append(cost.item())
# %% verify
assert history[-1] < history[0]
