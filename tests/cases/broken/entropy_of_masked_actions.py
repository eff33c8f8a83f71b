# Illegal actions are masked with -inf, and the entropy bonus multiplies 0 by -inf.
# expect: nonfinite-gradient
# %%
import torch
from torch import nn

policy = nn.Linear(5, 4)
optimizer = torch.optim.SGD(policy.parameters(), lr=0.05)
illegal = torch.tensor([False, False, True, False])
# %% gradcheck
for states in torch.randn(4, 12, 5):
    logits = policy(states).masked_fill(illegal, float("-inf"))  # BUG
    # FIX logits = policy(states).masked_fill(illegal, -1e4)
    log_p = logits.log_softmax(-1)  # BLAME
    entropy = -(log_p.exp() * log_p).sum(-1).mean()  # BLAME
    loss = -(log_p[:, 0] * states[:, 0]).mean() - 0.01 * entropy
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert policy.weight.isfinite().all()
