# The phase is called "training" but the switch compares with "train", so every forward pass runs without grad.
# expect: grad-disabled
# %%
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
splits = {phase: (torch.randn(20, 5), torch.randint(2, (20,))) for phase in ("validation", "training")}
# %% gradcheck
for epoch in range(3):
    for phase, (x, y) in splits.items():
        with torch.set_grad_enabled(phase == "train"):  # BUG
        # FIX with torch.set_grad_enabled(phase == "training"):
            loss = F.cross_entropy(model(x), y)  # BLAME
        if phase != "validation":
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(phase, loss.item())
# %% verify
assert model[0].weight.grad is not None
