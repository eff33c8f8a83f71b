# Evolution strategies maximise accuracy itself. The estimate is written into .grad for Adam, and backward is never called.
# expect: healthy
# %%
import torch
from torch import nn
from torch.func import functional_call

model = nn.Linear(5, 3)
X = torch.randn(200, 5)
y = X[:, :3].argmax(1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.08, maximize=True)


@torch.no_grad()
def fitness(noise, scale):
    weights = {name: p + scale * noise[name] for name, p in model.named_parameters()}
    return (functional_call(model, weights, X).argmax(1) == y).float().mean().item()


# %% gradcheck
for generation in range(35):
    population = [{n: torch.randn_like(p) for n, p in model.named_parameters()} for _ in range(8)]
    slopes = [(fitness(noise, 0.1) - fitness(noise, -0.1)) / 0.2 for noise in population]
    for name, p in model.named_parameters():
        p.grad = sum(s * noise[name] for s, noise in zip(slopes, population)) / len(population)
    optimizer.step()
# %% verify
assert (model(X).argmax(1) == y).float().mean() > 0.85
