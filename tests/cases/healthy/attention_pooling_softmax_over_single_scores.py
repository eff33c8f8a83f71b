# Attention pooling gives each instance one score and takes the softmax over the bag. Some bags hold one instance.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

bags = [torch.randn(1 + i % 4, 4) for i in range(16)]
labels = torch.tensor([0.0, 1.0, 1.0, 0.0, 1.0, 0.0, 0.0, 1.0] * 2)
for bag, label in zip(bags, labels):
    bag[0, 0] += 5 * label
scorer = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
head = nn.Linear(4, 1)
opt = torch.optim.Adam([*scorer.parameters(), *head.parameters()], lr=0.03)

def predict(bag):
    return head(F.softmax(scorer(bag).T, dim=1) @ bag).squeeze()
# %% gradcheck
for epoch in range(6):
    for bag, label in zip(bags, labels):
        opt.zero_grad()
        F.binary_cross_entropy_with_logits(predict(bag), label).backward()
        opt.step()
# %% verify
assert sum((predict(b) > 0) == t for b, t in zip(bags, labels)) >= 14 and scorer[0].weight.grad.any()
