# A hand-written ReLU RNN draws its recurrent matrix from randn. Gradients are astronomically large over 16 steps.
# expect: exploding-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class RNN(nn.Module):
    def __init__(self, n=20):
        super().__init__()
        self.inp = nn.Linear(1, n)
        self.Whh = nn.Parameter(torch.randn(n, n))  # BUG
        # FIX self.Whh = nn.Parameter(torch.randn(n, n) * 0.5 / n**0.5)
        self.out = nn.Linear(n, 1)

    def forward(self, seq):
        h = seq.new_zeros(len(seq), 20)
        for t in range(seq.size(1)):
            h = F.relu(self.inp(seq[:, t]) + h @ self.Whh)  # BLAME
        return self.out(h)

seq = torch.randn(24, 16, 1)
rnn, history = RNN(), []
opt = torch.optim.Adam(rnn.parameters(), 3e-3)
# %% gradcheck
for epoch in range(12):
    opt.zero_grad()
    loss = F.mse_loss(rnn(seq), seq[:, -1])
    loss.backward()  # BLAME
    opt.step()
    history.append(loss.item())
# %% verify
assert history[-1] < 2
