# In-context classification. Each step is one whole table whose rows form the sequence, so queries are meant to attend to other rows.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn


class TableReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.labels = nn.Linear(2, 16), nn.Embedding(2, 16)
        self.attention = nn.MultiheadAttention(16, 2)
        self.head = nn.Linear(16, 2)

    def forward(self, table, known):
        rows = self.features(table).unsqueeze(1)
        support, queries = rows[: len(known)], rows[len(known) :]
        read, _ = self.attention(queries, support, self.labels(known).unsqueeze(1))
        return self.head(read.squeeze(1))


def task():
    table = torch.randn(64, 2)
    return table, (table @ torch.randn(2) > 0).long()


model = TableReader()
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
# %% gradcheck
for _ in range(80):
    table, labels = task()
    optimizer.zero_grad()
    F.cross_entropy(model(table, labels[:40]), labels[40:]).backward()
    optimizer.step()
# %% verify
hits = [(model(t, y[:40]).argmax(1) == y[40:]).float().mean() for t, y in (task() for _ in range(20))]
assert torch.stack(hits).mean() > 0.85
