# The setting "false" arrives as a string, which is truthy. Full fine-tuning scores the same as a linear probe.
# expect: grad-disabled
# names: encoder.weight
# needs: accelerate
# %%
import configparser
import contextlib

import torch
from accelerate import Accelerator
from torch import nn

settings = configparser.ConfigParser()
settings.read_string("[model]\nlinear_probe = false\n")
linear_probe = settings["model"]["linear_probe"]  # BUG
# FIX linear_probe = settings["model"].getboolean("linear_probe")


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(5, 8), nn.Linear(8, 3)

    def forward(self, x):
        context = torch.no_grad if linear_probe else contextlib.nullcontext  # BLAME
        with context():  # BLAME
            hidden = self.encoder(x).tanh()  # BLAME
        return self.head(hidden)


accelerator = Accelerator(cpu=True)
model = Tagger()
start = model.encoder.weight.detach().clone()
model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-2))
batches = [(torch.randn(8, 5), torch.randint(3, (8,))) for _ in range(5)]
# %% gradcheck
for x, y in batches:
    accelerator.backward(nn.functional.cross_entropy(model(x), y))
    optimizer.step()
    optimizer.zero_grad()
# %% verify
assert not torch.equal(start, model.encoder.weight)
