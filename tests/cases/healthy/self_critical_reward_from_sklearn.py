# A scikit-learn score of sampled predictions is the reward in a score-function estimator, with a greedy baseline.
# expect: healthy
# needs: sklearn
# %%
import torch
from torch import nn
from sklearn.metrics import f1_score

model, x = nn.Linear(3, 1), torch.randn(12, 3)
truth = (x[:, 0] > 0).numpy()
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
start = model.weight.detach().clone()
# %% gradcheck
for step in range(10):
    logits = model(x).squeeze(1)
    policy = torch.distributions.Bernoulli(logits=logits)
    draws = policy.sample((4,))
    baseline = f1_score(truth, (logits > 0).numpy())
    rewards = torch.tensor([f1_score(truth, draw.bool().numpy()) - baseline for draw in draws])
    optimizer.zero_grad()
    (-(rewards * policy.log_prob(draws).sum(1)).mean()).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, model.weight)
