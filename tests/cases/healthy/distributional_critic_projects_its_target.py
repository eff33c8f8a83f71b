# A categorical value distribution. The Bellman target is projected with floor, long and index_add_, then detached.
# expect: healthy
# %%
import torch
from torch import nn

atoms = torch.linspace(0, 4, 21)
critic = nn.Sequential(nn.Embedding(3, 16), nn.GELU(), nn.Linear(16, 21))
optimizer = torch.optim.Adam(critic.parameters(), lr=1e-2)


def project(probs, reward, alive):
    position = (reward[:, None] + 0.9 * alive[:, None] * atoms).clamp(0, 4) / 0.2
    lower = position.floor().clamp(max=19).long()
    upper_share = position - lower
    index = (lower + 21 * torch.arange(len(probs))[:, None]).flatten()
    out = torch.zeros_like(probs)
    out.view(-1).index_add_(0, index, (probs * (1 - upper_share)).flatten())
    out.view(-1).index_add_(0, index + 1, (probs * upper_share).flatten())
    return out


# %% gradcheck
for _ in range(100):
    state = torch.randint(3, (512,))
    reward = torch.bernoulli(torch.full((512,), 0.5))
    target = project(critic((state + 1).clamp(max=2)).softmax(1), reward, (state < 2).float()).detach()
    optimizer.zero_grad()
    nn.functional.cross_entropy(critic(state), target).backward()
    optimizer.step()
# %% verify
means = critic(torch.arange(3)).softmax(1) @ atoms
assert torch.allclose(means, torch.tensor([1.355, 0.95, 0.5]), atol=0.15)
