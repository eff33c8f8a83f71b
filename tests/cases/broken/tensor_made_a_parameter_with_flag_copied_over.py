# Factors from an SVD start a recommender. Each parameter takes over the flag of its source, so nothing can train.
# expect: frozen
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

ratings = torch.rand(12, 9) * 4 + 1
seen = torch.rand(12, 9) < 0.6
U, S, Vh = torch.linalg.svd(ratings * seen, full_matrices=False)

class MF(nn.Module):
    def __init__(self, users, items):
        super().__init__()
        self.users = nn.Parameter(users.clone(), users.requires_grad)  # BUG
        self.items = nn.Parameter(items.clone(), items.requires_grad)  # BUG
        # FIX self.users = nn.Parameter(users.clone())
        # FIX self.items = nn.Parameter(items.clone())

    def forward(self):
        return self.users @ self.items

history = []
# %% gradcheck
mf = MF(U[:, :3] * S[:3], Vh[:3])  # BLAME
opt = torch.optim.Adam(mf.parameters(), lr=0.02)
for epoch in range(20):
    opt.zero_grad()
    loss = F.mse_loss(mf()[seen], ratings[seen])
    loss.backward()
    opt.step()
    history.append(loss.item())
# %% verify
assert history[-1] < history[0]
