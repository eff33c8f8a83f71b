# Audio and text features are joined with NumPy. Only the classifier on top learns.
# expect: graph-cut
# names: audio.weight text.weight
# %%
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

def to_np(t):
    return t.cpu().data.numpy()  # BLAME

class Fusion(nn.Module):
    def __init__(self):
        super().__init__()
        self.audio = nn.Linear(12, 6)
        self.text = nn.EmbeddingBag(30, 6)
        self.clf = nn.Linear(12, 3)

    def forward(self, wav, words):
        a = torch.tanh(self.audio(wav))
        t = self.text(words)
        both = torch.from_numpy(np.hstack([to_np(a), to_np(t)])).float()  # BUG
        # FIX both = torch.hstack([a, t])
        return self.clf(both)

ds = TensorDataset(torch.randn(60, 12), torch.randint(30, (60, 5)), torch.randint(3, (60,)))
train_dl, val_dl = (DataLoader(part, 16) for part in torch.utils.data.random_split(ds, [48, 12]))

def fit(model, epochs):
    opt = torch.optim.Adam(model.parameters(), 0.01)
    for e in range(epochs):
        model.train()
        for wav, words, y in train_dl:
            opt.zero_grad()
            F.cross_entropy(model(wav, words), y).backward()
            opt.step()
        model.eval()
        with torch.no_grad():
            print(e, np.mean([to_np(model(w, t).argmax(1) == y).mean() for w, t, y in val_dl]))
# %% gradcheck
model = Fusion()
fit(model, 3)
# %% verify
assert model.audio.weight.grad is not None
