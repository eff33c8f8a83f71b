# An init function zeroes all weights and biases. Only the last bias learns.
# expect: zero-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

def weights_init(m):
    if isinstance(m, nn.Linear):
        m.weight.data.fill_(0)  # BUG
        # FIX nn.init.xavier_uniform_(m.weight)
        m.bias.data.fill_(0)

model = nn.Sequential(nn.Linear(6, 14), nn.Tanh(), nn.Linear(14, 14), nn.Tanh(), nn.Linear(14, 3))
model.apply(weights_init)  # BLAME
X = torch.randn(90, 6)
y = X[:, 3:].argmax(1)
opt = torch.optim.SGD(model.parameters(), 0.2)
history = []
# %% gradcheck
for epoch in range(40):
    loss = F.cross_entropy(model(X), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    history.append(loss.item())
# %% verify
assert history[-1] < 0.7
