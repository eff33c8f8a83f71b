# The frames are flattened to a 2-D batch, which the LSTM reads as one unbatched sequence of samples.
# expect: batch-mixing
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Activity(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(18, 10, batch_first=True)  # BUG
        # FIX self.lstm = nn.LSTM(3, 10, batch_first=True)
        self.fc = nn.Linear(10, 4)

    def forward(self, x):
        h, _ = self.lstm(x.view(x.size(0), -1))  # BUG
        # FIX h = self.lstm(x)[0][:, -1]
        return self.fc(h)

X, y = torch.randn(40, 6, 3), torch.randint(4, (40,))
model = Activity()
opt = torch.optim.RMSprop(model.parameters(), 3e-3)
# %% gradcheck
for epoch in range(2):
    for idx in torch.randperm(40).split(10):
        loss = F.cross_entropy(model(X[idx]), y[idx])
        opt.zero_grad()
        loss.backward()
        opt.step()
# %% verify
assert torch.allclose(model(X)[5:], model(X[5:]), atol=1e-5)
