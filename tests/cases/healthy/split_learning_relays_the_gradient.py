# Split learning detaches at the boundary on purpose and hands the gradient back across it.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

client, server = nn.Sequential(nn.Linear(5, 8), nn.Tanh()), nn.Linear(8, 1)
optimizers = [torch.optim.SGD(part.parameters(), lr=0.1) for part in (client, server)]
x = torch.randn(24, 5)
# %% gradcheck
for step in range(8):
    for optimizer in optimizers:
        optimizer.zero_grad()
    smashed = client(x)
    received = torch.tensor(smashed.detach().numpy(), requires_grad=True)
    F.mse_loss(server(received), x[:, :1]).backward()
    smashed.backward(torch.tensor(received.grad.numpy()))
    for optimizer in optimizers:
        optimizer.step()
# %% verify
assert client[0].weight.grad.any()
