"""Cells that the notebook tests share."""

SETUP = """\
import torch
torch.manual_seed(0)
net = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
x = torch.randn(8, 3)

def step():
    optimizer.zero_grad()
    loss = net(x).square().mean()
    loss.backward()
    optimizer.step()
"""

CUT = """\
loss = net(x).detach().square().mean()
loss.backward()
"""
