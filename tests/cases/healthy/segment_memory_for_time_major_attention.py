# Transformer-XL style memory. Time-major attention reads the previous segment's detached states, under a causal minus-infinity mask.
# expect: healthy
# %%
import torch
from torch import nn

LENGTH, BATCH = 4, 16


class Recaller(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(5, 24), nn.Linear(24, 5)
        self.position = nn.Parameter(torch.randn(2 * LENGTH, 1, 24))
        self.attention = nn.MultiheadAttention(24, 2)
        self.register_buffer("mask", torch.full((LENGTH, 2 * LENGTH), -torch.inf).triu(LENGTH + 1))

    def forward(self, ids, memory):
        h = self.embed(ids.t())
        context = torch.cat([memory, h])
        keys = context + self.position
        read, _ = self.attention(keys[LENGTH:], keys, context, attn_mask=self.mask)
        return self.out(read).permute(1, 2, 0), h.detach()


model = Recaller()
stream = torch.randint(5, (BATCH, 100 * LENGTH))
delayed = torch.cat([torch.full((BATCH, 2), -100), stream[:, :-2]], 1)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
# %% gradcheck
memory = torch.zeros(LENGTH, BATCH, 24)
for ids, targets in zip(stream.split(LENGTH, 1), delayed.split(LENGTH, 1)):
    logits, memory = model(ids, memory)
    loss = nn.functional.cross_entropy(logits, targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert loss < 0.2
changed = ids.clone()
changed[0] = (changed[0] + 1) % 5
assert torch.allclose(model(ids, memory)[0][1:], model(changed, memory)[0][1:], atol=1e-5)
