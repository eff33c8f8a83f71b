# Both phases share one loop under set_grad_enabled. A checkpoint is written and read back between epochs.
# expect: healthy
# %%
import io

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

X = torch.randn(96, 5)
y = X[:, :2].argmax(1)
loaders = {k: DataLoader(TensorDataset(X[s], y[s]), batch_size=16) for k, s in (("train", slice(64)), ("val", slice(64, None)))}
net = nn.Sequential(nn.Linear(5, 12), nn.ReLU(), nn.Dropout(0.1), nn.Linear(12, 2))
opt = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
# %% gradcheck
for epoch in range(6):
    for phase, loader in loaders.items():
        net.train(phase == "train")
        correct = 0
        for xb, yb in loader:
            opt.zero_grad()
            with torch.set_grad_enabled(phase == "train"):
                out = net(xb)
                loss = F.cross_entropy(out, yb)
                if phase == "train":
                    loss.backward()
                    opt.step()
            correct += (out.argmax(1) == yb).sum().item()
    buffer = io.BytesIO()
    torch.save({"model": net.state_dict(), "opt": opt.state_dict()}, buffer)
    buffer.seek(0)
    checkpoint = torch.load(buffer)
    net.load_state_dict(checkpoint["model"])
    opt.load_state_dict(checkpoint["opt"])
# %% verify
assert correct >= 27
