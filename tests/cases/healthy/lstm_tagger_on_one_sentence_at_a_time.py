# A time-major LSTM tags one sentence at a time, viewed as length by one by features.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn

sentences = [torch.randint(9, (n,)) for n in (5, 4, 6)]
embed, lstm, out = nn.Embedding(9, 6), nn.LSTM(6, 8), nn.Linear(8, 3)
model = nn.ModuleList([embed, lstm, out])
opt = torch.optim.Adam(model.parameters(), lr=0.04)

def tag(words):
    states, _ = lstm(embed(words).view(len(words), 1, -1))
    return F.log_softmax(out(states.view(len(words), -1)), dim=1)
# %% gradcheck
for epoch in range(12):
    for words in sentences:
        model.zero_grad()
        F.nll_loss(tag(words), words % 3).backward()
        opt.step()
# %% verify
assert all(torch.equal(tag(w).argmax(1), w % 3) for w in sentences)
