# New words are added by building a larger embedding table. The optimizer still holds the old one.
# expect: not-optimized
# names: emb.weight
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(20, 8)
        self.rnn = nn.GRU(8, 8, batch_first=True)
        self.tag = nn.Linear(8, 3)

    def grow_vocab(self, extra):
        table = torch.cat([self.emb.weight.data, torch.randn(extra, 8)])
        self.emb.weight = nn.Parameter(table)  # BLAME
        self.emb.num_embeddings += extra

    def forward(self, w):
        return self.tag(self.rnn(self.emb(w))[0])

model = Tagger()
opt = torch.optim.Adam(model.parameters(), 0.01)  # BUG
# %%
model.grow_vocab(5)  # BLAME
# FIX opt = torch.optim.Adam(model.parameters(), 0.01)
words = torch.randint(25, (4, 6, 7))
e0 = model.emb.weight.detach().clone()
# %% gradcheck
for w in words:
    model.zero_grad()
    F.cross_entropy(model(w).transpose(1, 2), w % 3).backward()
    opt.step()  # BLAME
# %% verify
assert not torch.equal(e0, model.emb.weight)
