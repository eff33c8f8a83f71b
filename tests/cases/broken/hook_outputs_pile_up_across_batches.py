# A forward hook collects activations for a penalty, in a list that is never emptied. The second backward raises.
# expect: graph-reused
# needs: accelerate
# %%
import torch
from accelerate import Accelerator
from torch import nn

accelerator = Accelerator(cpu=True)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
start = model[0].weight.detach().clone()
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
batches = [(torch.randn(8, 4), torch.randint(2, (8,))) for _ in range(4)]
activations = []
model[1].register_forward_hook(lambda module, args, out: activations.append(out))  # BLAME
# %% gradcheck
for x, y in batches:
    # FIX activations.clear()
    logits = model(x)  # BLAME
    penalty = sum(a.abs().mean() for a in activations)  # BLAME
    optimizer.zero_grad()
    accelerator.backward(nn.functional.cross_entropy(logits, y) + 0.1 * penalty)
    optimizer.step()
# %% verify
assert not torch.equal(start, model[0].weight)
