# A reversible stack stores no activations. Its backward rebuilds each input and calls backward again inside, filling the blocks' gradients.
# expect: healthy
# %%
import torch
from torch import nn


class Reversible(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, blocks):
        a, b = x.chunk(2, 1)
        for f in blocks:
            a, b = b, a + f(b)
        ctx.blocks, ctx.last = blocks, (a, b)
        return torch.cat([a, b], 1)

    @staticmethod
    def backward(ctx, grad):
        (a, b), (da, db) = ctx.last, grad.chunk(2, 1)
        for f in reversed(ctx.blocks):
            with torch.enable_grad():
                a = a.detach().requires_grad_()
                out = f(a)
                out.backward(db)
            a, b, da, db = b - out, a.detach(), db, da + a.grad
        return torch.cat([da, db], 1), None


stem, head = nn.Linear(3, 16), nn.Linear(16, 1)
blocks = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(4))
everything = nn.ModuleList([stem, blocks, head])
optimizer = torch.optim.Adam(everything.parameters(), lr=2e-2)
X = torch.randn(64, 3)
y = X[:, :1].abs()
# %% gradcheck
for _ in range(60):
    optimizer.zero_grad()
    loss = (head(Reversible.apply(stem(X), blocks)) - y).square().mean()
    loss.backward()
    optimizer.step()
# %% verify
assert loss < 0.15 * y.var()
optimizer.zero_grad()
head(Reversible.apply(stem(X), blocks)).mean().backward()
a, b = stem(X).chunk(2, 1)
for f in blocks:
    a, b = b, a + f(b)
exact = torch.autograd.grad(head(torch.cat([a, b], 1)).mean(), list(everything.parameters()))
assert all(torch.allclose(p.grad, g, atol=1e-4) for p, g in zip(everything.parameters(), exact))
