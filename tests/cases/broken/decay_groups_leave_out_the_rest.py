# Parameter groups are picked by the names "weight" and "bias", which misses the position table.
# expect: not-optimized
# names: positions
# line: optional
# %%
import torch
import torch.nn.functional as F
from torch import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.positions, self.out = nn.Parameter(torch.zeros(5, 4)), nn.Linear(4, 5)

    def forward(self, x):
        return self.out(x + self.positions)


model = Tagger()
decayed = [p for name, p in model.named_parameters() if name.endswith("weight")]
others = [p for name, p in model.named_parameters() if name.endswith("bias")]  # BUG
# FIX others = [p for name, p in model.named_parameters() if not name.endswith("weight")]
optimizer = torch.optim.AdamW([{"params": decayed}, {"params": others, "weight_decay": 0.0}], lr=0.02)  # BLAME
# %% gradcheck
for x in torch.randn(6, 8, 5, 4):
    model.zero_grad()
    F.cross_entropy(model(x).flatten(0, 1), torch.arange(5).repeat(8)).backward()
    optimizer.step()
# %% verify
assert model.positions.any()
