# Discrete prompt search. The gradient on a fresh one-hot matrix only shortlists token swaps, which are then scored without gradients.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

embedding = nn.Embedding(40, 8).requires_grad_(False)
reader = nn.GRU(8, 12, batch_first=True).requires_grad_(False)
head = nn.Linear(12, 3).requires_grad_(False)
tokens = torch.randint(40, (5,))


def cost(vectors):
    return -head(reader(vectors)[0].mean(1)).log_softmax(1)[:, 2]


# %% gradcheck
costs = []
for _ in range(8):
    one_hot = F.one_hot(tokens, 40).float().requires_grad_()
    loss = cost((one_hot @ embedding.weight)[None])[0]
    loss.backward()
    costs.append(loss.item())
    shortlist = (-one_hot.grad).topk(4).indices
    candidates = tokens.repeat(21, 1)
    candidates[torch.arange(20), torch.arange(5).repeat_interleave(4)] = shortlist.flatten()
    with torch.inference_mode():
        best = cost(embedding(candidates)).argmin().item()
    tokens = candidates[best]
# %% verify
assert costs[-1] < 0.9 * costs[0]
assert all(b <= a + 1e-6 for a, b in zip(costs, costs[1:]))
