# A linear-chain CRF for O, B and I tags. Forbidden moves score minus infinity, and every tag stays reachable after the first word.
# expect: healthy
# %%
import torch
from torch import nn


class CRF(nn.Module):
    def __init__(self):
        super().__init__()
        self.emit = nn.Linear(3, 3)
        self.moves = nn.Parameter(torch.zeros(3, 3))
        self.register_buffer("ban", torch.zeros(3, 3))
        self.register_buffer("start", torch.tensor([0, 0, -torch.inf]))
        self.ban[0, 2] = -torch.inf

    def forward(self, x, tags):
        scores, moves = self.emit(x), self.moves + self.ban
        alpha = self.start + scores[:, 0]
        for t in range(1, x.size(1)):
            alpha = torch.logsumexp(alpha[:, :, None] + moves, 1) + scores[:, t]
        gold = scores.gather(2, tags[..., None]).sum((1, 2)) + moves[tags[:, :-1], tags[:, 1:]].sum(1)
        return (alpha.logsumexp(1) - gold).mean()


tags = torch.randint(2, (48, 6))
for t in range(1, 6):
    tags[(tags[:, t - 1] > 0) & (torch.rand(48) < 0.5), t] = 2
words = torch.eye(3)[tags] + 0.2 * torch.randn(48, 6, 3)
crf = CRF()
# %% gradcheck
optimizer = torch.optim.Adagrad(crf.parameters(), lr=0.5)
for _ in range(50):
    crf.zero_grad()
    nll = crf(words, tags)
    nll.backward()
    optimizer.step()
# %% verify
assert 0 < nll < 1
assert crf.moves.grad.isfinite().all() and crf.moves[0, 2] == 0
