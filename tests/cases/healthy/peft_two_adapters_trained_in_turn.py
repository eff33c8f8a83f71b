# Two LoRA adapters share one base and one optimizer. Only the active adapter takes part, and the last one is merged at the end.
# expect: healthy
# needs: transformers peft
# %%
from collections import OrderedDict

import torch
from peft import LoraConfig, get_peft_model
from torch import nn

base = nn.Sequential(OrderedDict(up=nn.Linear(6, 24), act=nn.Tanh(), down=nn.Linear(24, 2)))
model = get_peft_model(base, LoraConfig(r=2, target_modules=["up", "down"]), adapter_name="first")
model.add_adapter("second", LoraConfig(r=2, target_modules=["up", "down"], use_dora=True))
optimizer = torch.optim.Adam([p for n, p in model.named_parameters() if "lora_" in n], lr=1e-2)
X = torch.randn(96, 6)
tasks = {"first": (X[:, 0] > 0).long(), "second": (X[:, 3] < 0).long()}
# %% gradcheck
accuracy = {}
for name, y in tasks.items():
    model.set_adapter(name)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(X), y).backward()
        optimizer.step()
for name, y in tasks.items():
    model.set_adapter(name)
    accuracy[name] = (model(X).argmax(1) == y).float().mean().item()
unmerged = model(X).detach()
merged = model.merge_and_unload()
# %% verify
assert min(accuracy.values()) > 0.93
assert torch.allclose(merged(X), unmerged, atol=1e-3)
