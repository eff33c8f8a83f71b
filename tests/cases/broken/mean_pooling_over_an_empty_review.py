# One review in the last batch is all padding, and the masked mean divides by its length of zero.
# expect: nonfinite-gradient
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

class Sentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(30, 8, padding_idx=0)
        self.fc = nn.Linear(8, 2)

    def forward(self, ids):
        lengths = (ids != 0).sum(1, keepdim=True)
        pooled = self.emb(ids).sum(1) / lengths  # BUG
        # FIX pooled = self.emb(ids).sum(1) / lengths.clamp(min=1)
        return self.fc(pooled)

ids = torch.randint(1, 30, (80, 6))
ids[::3, 4:] = 0
ids[75] = 0
loader = DataLoader(TensorDataset(ids, ids[:, 0] % 2), batch_size=8)
model = Sentiment()
opt = torch.optim.Adam(model.parameters(), 0.01)
# %% gradcheck
for epoch in range(2):
    for x, y in loader:
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
    print(loss.item())
# %% verify
assert model.fc.weight.isfinite().all()
