# A scorer picks the best tokens, but only its indices are used, so it never learns what to pick.
# expect: graph-cut
# names: scorer.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Selector(nn.Module):
    def __init__(self):
        super().__init__()
        self.scorer, self.head = nn.Linear(5, 1), nn.Linear(5, 2)

    def forward(self, tokens):
        best = self.scorer(tokens).topk(3, dim=1)  # BLAME
        kept = tokens.take_along_dim(best.indices, dim=1)  # BLAME
        # FIX kept = kept * best.values.sigmoid()
        return self.head(kept.mean(1))


model = Selector()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for tokens in torch.randn(6, 12, 8, 5):
    logits, labels = model(tokens), (tokens[..., 0].amax(1) > 1.4).long()
    optimizer.zero_grad()
    F.cross_entropy(logits, labels).backward()
    optimizer.step()
    print((logits.topk(1).indices[:, 0] == labels).float().mean())
# %% verify
assert model.scorer.weight.grad is not None
