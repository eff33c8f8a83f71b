# Word vectors get their own fine-tuning rate, but Embedding.from_pretrained freezes them by default.
# expect: frozen
# names: weight
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn

vectors = torch.randn(15, 6)
embedding = nn.Embedding.from_pretrained(vectors.clone())  # BUG
# FIX embedding = nn.Embedding.from_pretrained(vectors.clone(), freeze=False)
head = nn.Linear(6, 2)
tune_words = torch.optim.Adam(embedding.parameters(), lr=1e-3)
tune_head = torch.optim.Adam(head.parameters(), lr=1e-2)
# %% gradcheck
for tokens in torch.randint(15, (6, 12, 4)):
    F.cross_entropy(head(embedding(tokens).mean(1)), tokens[:, 0] % 2).backward()
    for optimizer in (tune_words, tune_head):
        optimizer.step()
        optimizer.zero_grad()
# %% verify
assert not torch.equal(vectors, embedding.weight)
