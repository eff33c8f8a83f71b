# After merge_and_unload, full fine-tuning is attempted on weights that peft had frozen.
# expect: frozen
# line: optional
# needs: peft transformers
# %%
import torch
import torch.nn.functional as F
from torch import nn
from peft import LoraConfig, get_peft_model

base = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))
adapted = get_peft_model(base, LoraConfig(r=2, target_modules=["0"]))  # BLAME
model = adapted.merge_and_unload()  # BLAME
# FIX model.requires_grad_(True)
# %% gradcheck
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
for x in torch.randn(4, 16, 5):
    F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
    optimizer.step()
    optimizer.zero_grad()
# %% verify
assert len(optimizer.state) == 4
