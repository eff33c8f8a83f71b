# kl_div gets log-probabilities for both arguments of a consistency loss, and takes the log of negative numbers.
# expect: nonfinite-gradient
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

net = nn.Sequential(nn.Linear(6, 20), nn.ReLU(), nn.Dropout(0.2), nn.Linear(20, 4))
opt = torch.optim.AdamW(net.parameters(), 1e-3)
x, y = torch.randn(16, 6), torch.randint(4, (16,))

def rdrop(x, y):
    p, q = net(x).log_softmax(-1), net(x).log_softmax(-1)
    kl = F.kl_div(p, q, reduction="batchmean")  # BUG
    # FIX kl = F.kl_div(p, q, reduction="batchmean", log_target=True)
    return F.nll_loss(p, y) + kl
# %% gradcheck
loss = rdrop(x, y)
loss.backward()
opt.step()
print(loss)
# %% verify
assert net[0].weight.isfinite().all()
