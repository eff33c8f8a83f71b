# Manual gradient descent assigns new tensors to the dict from state_dict(), and never loads it back.
# expect: no-update not-optimized
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

xor_x = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
xor_y = torch.tensor([[0.0], [1], [1], [0]])
net = nn.Sequential(nn.Linear(2, 6), nn.Tanh(), nn.Linear(6, 1))
history = []
# %% gradcheck
for epoch in range(30):
    net.zero_grad()
    loss = F.mse_loss(net(xor_x), xor_y)
    loss.backward()  # BLAME
    state = net.state_dict()
    for name, p in net.named_parameters():
        state[name] = state[name] - 0.1 * p.grad  # BLAME
    # FIX net.load_state_dict(state)
    history.append(loss.item())
# %% verify
assert history[-1] < history[0]
