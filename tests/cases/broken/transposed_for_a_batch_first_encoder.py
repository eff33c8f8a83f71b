# The input is transposed to time first, out of habit, for an encoder that was built with batch_first=True.
# expect: batch-mixing
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(12, 8), nn.Linear(8, 2)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)

    def forward(self, tokens):
        encoded = self.encoder(self.embed(tokens).transpose(0, 1)).transpose(0, 1)  # BUG
        # FIX encoded = self.encoder(self.embed(tokens))
        return self.head(encoded.mean(1))


model = Classifier()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for tokens in torch.randint(12, (6, 10, 7)):
    optimizer.zero_grad()
    F.cross_entropy(model(tokens), tokens[:, 0] % 2).backward()
    optimizer.step()
# %% verify
assert torch.allclose(model(tokens)[:2], model(tokens[:2]), atol=1e-5)
