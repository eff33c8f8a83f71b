# A graph encoder runs once per epoch, and every mini-batch of edges backpropagates through that one pass.
# expect: graph-reused
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

adj = (torch.rand(15, 15) < 0.2).float() + torch.eye(15)
adj = adj / adj.sum(1, keepdim=True)
feats, gcn = torch.randn(15, 6), nn.Linear(6, 4)
pairs, linked = torch.randint(15, (30, 2)), torch.randint(2, (30,)).float()
opt = torch.optim.Adam(gcn.parameters(), 0.01)
history = []
# %% gradcheck
for epoch in range(3):
    z = torch.tanh(adj @ gcn(feats))  # BUG
    for idx in torch.randperm(30).split(10):
        # FIX z = torch.tanh(adj @ gcn(feats))
        score = (z[pairs[idx, 0]] * z[pairs[idx, 1]]).sum(1)  # BLAME
        loss = F.binary_cross_entropy_with_logits(score, linked[idx])
        opt.zero_grad()
        loss.backward()
        opt.step()
        history.append(loss.item())
# %% verify
assert len(history) == 9
