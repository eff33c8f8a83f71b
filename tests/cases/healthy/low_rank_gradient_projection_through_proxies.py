# Adam's state lives on small proxy tensors. Each weight gradient is projected down, stepped there, and the change is lifted back.
# expect: healthy
# %%
import torch
from torch import nn

model = nn.Sequential(nn.Linear(12, 24), nn.Tanh(), nn.Linear(24, 8))
matrices = [p for p in model.parameters() if p.ndim == 2]
vectors = [p for p in model.parameters() if p.ndim == 1]
proxies = [torch.zeros(4, w.size(1), requires_grad=True) for w in matrices]
optimizer = torch.optim.Adam(proxies + vectors, lr=2e-2)
X = torch.randn(128, 12)
Y = X @ torch.randn(12, 3) @ torch.randn(3, 8) / 8
# %% gradcheck
for step in range(100):
    model.zero_grad()
    loss = (model(X) - Y).square().mean()
    loss.backward()
    if step % 25 == 0:
        bases = [torch.linalg.svd(w.grad, full_matrices=False).U[:, :4] for w in matrices]
        for proxy in proxies:
            optimizer.state.pop(proxy, None)
    for w, basis, proxy in zip(matrices, bases, proxies):
        proxy.grad = basis.T @ w.grad
    optimizer.step()
    with torch.no_grad():
        for w, basis, proxy in zip(matrices, bases, proxies):
            w.addmm_(basis, proxy)
            proxy.zero_()
# %% verify
assert loss < 0.05 * Y.var()
