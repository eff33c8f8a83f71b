# The rate is read from a text config with the wrong conversion and becomes 0. The loss is the same every epoch.
# expect: no-update
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

raw = {"epochs": "5", "batch_size": "16", "lr": "3e-2"}
cfg = {k: int(float(v)) for k, v in raw.items()}  # BLAME
# FIX cfg["lr"] = float(raw["lr"])
X = torch.randn(64, 5)
y = X[:, :2].argmax(1)
model = nn.Linear(5, 2)
opt = torch.optim.Adam(model.parameters(), lr=cfg["lr"])  # BLAME
history = []
# %% gradcheck
for epoch in range(cfg["epochs"]):
    total = 0.0
    for xb, yb in zip(X.split(cfg["batch_size"]), y.split(cfg["batch_size"])):
        loss = F.cross_entropy(model(xb), yb)
        opt.zero_grad()
        loss.backward()
        opt.step()  # BLAME
        total += loss.item()
    history.append(total)
# %% verify
assert history[-1] < 0.9 * history[0]
