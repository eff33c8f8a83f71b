# Leaky integrate-and-fire neurons. Spikes are a hard threshold with a sigmoid's slope, and the reset is left out of the graph.
# expect: healthy
# %%
import torch
from torch import nn


class Spiking(nn.Module):
    def __init__(self):
        super().__init__()
        self.synapse, self.readout = nn.Linear(8, 24), nn.Linear(24, 2)

    def forward(self, trains):
        voltage, count = 0.0, 0.0
        for current in self.synapse(trains):
            voltage = 0.9 * voltage + current
            soft = torch.sigmoid(4 * (voltage - 1))
            spike = (voltage > 1).float() + (soft - soft.detach())
            voltage = voltage * (1 - spike.detach())
            count = count + spike
        return self.readout(count / len(trains))


labels = torch.arange(64) % 2
rates = torch.where((torch.arange(8) < 4) == labels[:, None].bool(), 0.7, 0.2)
net = Spiking()
optimizer = torch.optim.Adamax(net.parameters(), lr=3e-2)
# %% gradcheck
for _ in range(35):
    loss = nn.functional.cross_entropy(net(torch.bernoulli(rates.expand(10, -1, -1))), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert loss < 0.15 and net.synapse.weight.grad.any()
