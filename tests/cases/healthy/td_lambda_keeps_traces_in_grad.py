# TD(lambda) on a random walk. The .grad buffers are the eligibility traces: decayed every move, cleared only between episodes.
# expect: healthy
# %%
import torch
from torch import nn

value = nn.Linear(5, 1, bias=False)
nn.init.zeros_(value.weight)
features = torch.eye(5)
trace_decay, alpha = 0.7, 0.04
# %% gradcheck
for episode in range(80):
    value.zero_grad()
    state = 2
    while 0 <= state < 5:
        following = state + (1 if torch.rand(()) < 0.5 else -1)
        estimate = value(features[state])
        estimate.backward()
        with torch.no_grad():
            target = value(features[following]).item() if 0 <= following < 5 else float(following == 5)
            error = target - estimate.item()
            for p in value.parameters():
                p.add_(p.grad, alpha=alpha * error)
                p.grad.mul_(trace_decay)
        state = following
# %% verify
assert (value.weight[0] - torch.arange(1, 6) / 6).abs().mean() < 0.13
