# A keep probability of 1.0 was carried over as the drop probability. Everything below the dropout stands still.
# expect: zero-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

keep_prob = 1.0

class CNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3)
        self.drop = nn.Dropout(p=keep_prob)  # BUG
        # FIX self.drop = nn.Dropout(p=1 - keep_prob)
        self.fc = nn.Linear(36, 3)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv(x)), 2).flatten(1)
        return self.fc(self.drop(x))  # BLAME

model = CNN()
opt = torch.optim.Adam(model.parameters(), 1e-3)
# %% gradcheck
for i in range(6):
    opt.zero_grad()
    cost = F.cross_entropy(model(torch.randn(10, 1, 8, 8)), torch.randint(3, (10,)))
    cost.backward()
    opt.step()
# %% verify
assert model.conv.weight.grad.abs().sum() > 0
