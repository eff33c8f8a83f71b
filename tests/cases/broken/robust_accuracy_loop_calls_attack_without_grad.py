# Adversarial training works, but the validation loop raises when it calls the same attack.
# expect: grad-disabled
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

def fgsm(model, x, y, eps=0.1):
    x = x.clone().requires_grad_()
    loss = F.cross_entropy(model(x), y)  # BLAME
    (g,) = torch.autograd.grad(loss, x)
    return (x + eps * g.sign()).detach()

def validate(model, batches):
    model.eval()
    hits = 0
    with torch.no_grad():  # BLAME
        for x, y in batches:
            adv = fgsm(model, x, y)  # BUG
            # FIX with torch.enable_grad():
            # FIX     adv = fgsm(model, x, y)
            hits += (model(adv).argmax(1) == y).sum().item()
    return hits

data = [(x, (x[:, 1] > 0).long()) for x in torch.randn(6, 12, 5)]
model = nn.Sequential(nn.Linear(5, 12), nn.ELU(), nn.Linear(12, 2))
opt = torch.optim.Adam(model.parameters(), 0.01)
scores = []
# %% gradcheck
for epoch in range(2):
    model.train()
    for x, y in data[:4]:
        adv = fgsm(model, x, y)
        opt.zero_grad()
        F.cross_entropy(model(adv), y).backward()
        opt.step()
    scores.append(validate(model, data[4:]))
# %% verify
assert len(scores) == 2
