# One client model is reset from the server's weights for each client, and the server only averages state dicts.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

server, client = nn.Linear(4, 1), nn.Linear(4, 1)
shards = torch.randn(3, 16, 4)
before = F.mse_loss(server(shards), shards[..., :1]).item()
# %% gradcheck
for turn in range(4):
    states = []
    for x in shards:
        client.load_state_dict(server.state_dict())
        optimizer = torch.optim.SGD(client.parameters(), lr=0.1)
        optimizer.zero_grad()
        F.mse_loss(client(x), x[:, :1]).backward()
        optimizer.step()
        states.append({name: value.clone() for name, value in client.state_dict().items()})
    server.load_state_dict({name: torch.stack([s[name] for s in states]).mean(0) for name in states[0]})
# %% verify
assert F.mse_loss(server(shards), shards[..., :1]) < before
