# Per-frame features are collected in a preallocated NumPy array before the recurrent layer reads them.
# expect: graph-cut
# names: frame.weight
# %%
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


class Video(nn.Module):
    def __init__(self):
        super().__init__()
        self.frame, self.gru, self.out = nn.Linear(9, 4), nn.GRU(4, 6, batch_first=True), nn.Linear(6, 2)

    def forward(self, clips):
        buffer = np.zeros((len(clips), 5, 4), dtype=np.float32)  # BUG
        # FIX buffer = torch.zeros(len(clips), 5, 4)
        for t in range(5):
            buffer[:, t] = self.frame(clips[:, t]).detach()  # BUG
            # FIX buffer[:, t] = self.frame(clips[:, t])
        return self.out(self.gru(torch.as_tensor(buffer))[1][0])  # BLAME


model = Video()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
# %% gradcheck
for clips in torch.randn(4, 8, 5, 9):
    optimizer.zero_grad()
    F.cross_entropy(model(clips), (clips[:, -1, 0] > 0).long()).backward()
    optimizer.step()
# %% verify
assert model.frame.weight.grad is not None
