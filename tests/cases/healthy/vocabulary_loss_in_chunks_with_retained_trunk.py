# The output layer and loss run one slice of the sequence at a time, over a retained trunk graph. Fully ignored slices add zero.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

trunk = nn.Sequential(nn.Embedding(30, 16, padding_idx=0), nn.Linear(16, 16), nn.LayerNorm(16))
head = nn.Linear(16, 30, bias=False)
params = [*trunk.parameters(), *head.parameters()]
optimizer = torch.optim.AdamW(params, lr=3e-2)
ids = torch.randint(1, 29, (8, 12))
labels = ids + 1
labels[:, :4] = -100


def chunked_backward():
    hidden, count, total = trunk(ids), (labels != -100).sum(), 0.0
    for start in range(0, 12, 4):
        logits = head(hidden[:, start : start + 4]).transpose(1, 2)
        part = F.cross_entropy(logits, labels[:, start : start + 4], reduction="sum") / count
        part.backward(retain_graph=start < 8)
        total += part.item()
    return total


# %% gradcheck
for _ in range(25):
    loss = chunked_backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
# %% verify
assert loss < 0.1
chunked_backward()
whole = torch.autograd.grad(F.cross_entropy(head(trunk(ids)).transpose(1, 2), labels), params)
assert all(torch.allclose(p.grad, g, atol=1e-6) for p, g in zip(params, whole))
