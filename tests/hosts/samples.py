"""Cells for the browser tests."""

HOSTILE_NAME = "<img src=x onerror='top[`hacked`]=1'>"
HOSTILE_LINE = "loss = net(x).detach().square().mean()  # </iframe></script><script>top.hacked = 1</script>"

MODEL = f"""\
import os, time, torch
from torch import nn
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh())
net.add_module({HOSTILE_NAME!r}, nn.Linear(8, 1))
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
x = torch.randn(16, 4)

def step(loss):
    optimizer.zero_grad(); loss.backward(); optimizer.step()

def cut_short():
    return net[2](net[:2](x).detach()).square().mean()
"""
SETUP = MODEL + "%load_ext gradwidget"
SILENT_CUT = "%%gradcheck\nfor _ in range(5):\n    step(cut_short())"
RAISING_CUT = f"%%gradcheck\n{HOSTILE_LINE}\nloss.backward()"
