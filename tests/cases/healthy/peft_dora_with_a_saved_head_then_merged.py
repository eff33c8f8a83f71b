# DoRA adapters and a trainable copy of the head are tuned on a plain network, then merged into it.
# expect: healthy
# needs: peft
# %%
import torch
import torch.nn.functional as F
from torch import nn
from peft import LoraConfig, get_peft_model

base = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 3))
model = get_peft_model(base, LoraConfig(r=2, use_dora=True, target_modules=["0", "2"], modules_to_save=["4"]))
X = torch.randn(48, 6)
y = X[:, :3].argmax(1)
opt = torch.optim.AdamW(model.parameters(), lr=0.02)
# %% gradcheck
for _ in range(25):
    F.cross_entropy(model(X), y).backward()
    opt.step()
    opt.zero_grad()
tuned = model(X).detach()
merged = model.merge_and_unload()
# %% verify
assert torch.allclose(merged(X), tuned, atol=1e-3) and F.cross_entropy(tuned, y) < 0.4
