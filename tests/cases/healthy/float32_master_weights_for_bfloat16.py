# The model is bfloat16 and in no optimizer. Float32 master copies get its gradients and are copied back.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

model, x = nn.Linear(4, 2).bfloat16(), torch.randn(32, 4).bfloat16()
masters = [p.detach().float().requires_grad_() for p in model.parameters()]
optimizer = torch.optim.Adam(masters, lr=0.03)
losses = []
# %% gradcheck
for step in range(12):
    model.zero_grad()
    loss = F.mse_loss(model(x).float(), x[:, :2].float())
    loss.backward()
    for master, p in zip(masters, model.parameters()):
        master.grad = p.grad.float()
    optimizer.step()
    for master, p in zip(masters, model.parameters()):
        p.data.copy_(master)
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
