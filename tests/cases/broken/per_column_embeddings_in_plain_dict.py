# One embedding per categorical column, kept in a dict. They are missing from model.parameters().
# expect: not-optimized
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Churn(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.embs = {col: nn.Embedding(n, 3) for col, n in sizes.items()}  # BUG
        # FIX self.embs = nn.ModuleDict({col: nn.Embedding(n, 3) for col, n in sizes.items()})
        self.mlp = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 2))

    def forward(self, row):
        return self.mlp(torch.cat([e(row[c]) for c, e in self.embs.items()], 1))

table = {"region": torch.randint(5, (40,)), "plan": torch.randint(4, (40,))}
y = table["plan"] % 2
model = Churn({"region": 5, "plan": 4})
opt = torch.optim.Adagrad(model.parameters(), 0.05)  # BLAME
e0 = model.embs["plan"].weight.detach().clone()
# %% gradcheck
for _ in range(2):
    opt.zero_grad()
    F.cross_entropy(model(table), y).backward()
    opt.step()
# %% verify
assert not torch.equal(e0, model.embs["plan"].weight)
