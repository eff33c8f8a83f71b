"""Starts real processes in a folder of the test's own."""

import os
import subprocess
import sys
import textwrap

ENVIRONMENT = os.environ | {"GRADWIDGET_STRICT": "1", "OMP_NUM_THREADS": "1"}
TRAINING = """\
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def step(cut=False):
    hidden = model[0](torch.ones(2))
    if cut:
        hidden = hidden.detach()
    optimizer.zero_grad()
    model[1](hidden).square().sum().backward()
    optimizer.step()

"""


def write(folder, text, name="train.py", *, prelude=TRAINING):
    (folder / name).write_text(prelude + textwrap.dedent(text))


def python(folder, *arguments, **options):
    options = {"env": ENVIRONMENT, "capture_output": True, "text": True, "timeout": 300} | options
    return subprocess.run([sys.executable, *arguments], cwd=folder, check=False, **options)


def command(folder, *arguments, **options):
    return python(folder, "-m", "gradwidget", *arguments, **options)
