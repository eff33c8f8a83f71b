# A small vision transformer repeats its class token for the batch and wraps it again. The token never changes.
# expect: graph-cut not-optimized
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class ViT(nn.Module):
    def __init__(self, dim=16):
        super().__init__()
        self.patch = nn.Conv2d(1, dim, 4, 4)
        self.cls = nn.Parameter(torch.randn(1, 1, dim))
        self.block = nn.TransformerEncoderLayer(dim, 2, 32, batch_first=True)
        self.head = nn.Linear(dim, 4)

    def forward(self, img):
        x = self.patch(img).flatten(2).transpose(1, 2)
        cls = self.cls.repeat(len(x), 1, 1).clone().detach().requires_grad_(True)  # BUG
        # FIX cls = self.cls.repeat(len(x), 1, 1)
        return self.head(self.block(torch.cat((cls, x), dim=1))[:, 0])

vit = ViT()
opt = torch.optim.AdamW(vit.parameters(), lr=1e-3)
batches = [(torch.randn(6, 1, 8, 8), torch.randint(4, (6,))) for _ in range(2)]
# %% gradcheck
for img, lab in batches:
    opt.zero_grad()
    loss = F.cross_entropy(vit(img), lab)
    loss.backward()
    opt.step()
# %% verify
assert vit.cls.grad is not None
