# A hand-written accumulation test was kept inside accelerator.accumulate. It only fires when the wrapper skips the step.
# expect: no-update
# needs: accelerate
# %%
import torch
from accelerate import Accelerator
from torch import nn

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
start = model[0].weight.detach().clone()
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
batches = [(torch.randn(4, 4), torch.randn(4, 1)) for _ in range(12)]
# %% gradcheck
for step, (x, y) in enumerate(batches):
    with accelerator.accumulate(model):  # BLAME
        accelerator.backward(nn.functional.mse_loss(model(x), y))  # BLAME
        if step % 2 == 0:  # BUG
            optimizer.step()  # BUG
            optimizer.zero_grad()  # BUG
        # FIX optimizer.step()
        # FIX optimizer.zero_grad()
# %% verify
assert not torch.equal(start, model[0].weight)
