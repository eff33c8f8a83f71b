# CTC on time-major GRU outputs. One transcript is longer than its audio; zero_infinity drops that infinite term.
# expect: healthy
# %%
import torch
from torch import nn

labels = torch.stack([torch.randperm(4)[:3] + 1 for _ in range(12)])
audio = nn.functional.one_hot(labels.T.repeat_interleave(3, 0), 5).float() + 0.1 * torch.randn(9, 12, 5)
audio_lengths = torch.tensor([9] * 11 + [2])
label_lengths = torch.full((12,), 3)
rnn, readout = nn.GRU(5, 16, bidirectional=True), nn.Linear(32, 5)
optimizer = torch.optim.Adam([*rnn.parameters(), *readout.parameters()], lr=3e-2)
ctc = nn.CTCLoss(zero_infinity=True)
# %% gradcheck
curve = []
for epoch in range(50):
    log_probs = readout(rnn(audio)[0]).log_softmax(2)
    loss = ctc(log_probs, labels, audio_lengths, label_lengths)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    curve.append(loss.item())
# %% verify
assert nn.functional.ctc_loss(log_probs, labels, audio_lengths, label_lengths, reduction="none")[-1].isinf()
assert curve[-1] < 0.1 * curve[0]
