# A log-likelihood is minimised instead of maximised, and the gradients grow with every step.
# expect: exploding-gradient
# line: optional
# %%
import torch
from torch import nn

model, x = nn.Linear(3, 1), torch.randn(40, 3)
y = x.sum(1, keepdim=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.4)
# %% gradcheck
for step in range(45):
    likelihood = torch.distributions.Normal(model(x), 1.0).log_prob(y).mean()
    loss = likelihood  # BUG
    # FIX loss = -likelihood
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert model.weight.grad.norm() < 1
