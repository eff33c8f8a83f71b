# pad_sequence and LSTM both default to time first, and the labels follow the second axis.
# expect: healthy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

lstm, head = nn.LSTM(3, 8), nn.Linear(8, 2)
optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()], lr=0.02)
sequences = [torch.randn(length, 3) for length in (6, 4, 5, 3, 6, 2)]
lengths, labels = torch.tensor([len(s) for s in sequences]), torch.arange(6) % 2


def classify(padded):
    return head(lstm(padded)[0][lengths - 1, torch.arange(6)])


# %% gradcheck
for step in range(8):
    optimizer.zero_grad()
    F.cross_entropy(classify(pad_sequence(sequences)), labels).backward()
    optimizer.step()
# %% verify
assert torch.allclose(classify(pad_sequence(sequences))[1], head(lstm(sequences[1])[0][-1]), atol=1e-5)
