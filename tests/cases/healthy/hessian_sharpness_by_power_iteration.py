# Training pauses now and then to find the top Hessian eigenvalue, differentiating one retained gradient graph many times.
# expect: healthy
# %%
import torch
from torch import nn

model = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
X = torch.randn(64, 3) * torch.tensor([3.0, 1.0, 0.5])
y = X[:, 1:2].sin()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)


def sharpness(loss):
    params = list(model.parameters())
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, params, create_graph=True)])

    def hvp(v):
        return torch.cat([h.flatten() for h in torch.autograd.grad(gradient, params, v, retain_graph=True)])

    v = torch.randn_like(gradient)
    for _ in range(30):
        v = nn.functional.normalize(hvp(v), dim=0)
    return (v @ hvp(v)).item()


# %% gradcheck
log = []
for step in range(40):
    loss = nn.functional.mse_loss(model(X), y)
    if step % 10 == 0:
        log.append((loss.item(), sharpness(loss)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
def flat_loss(w):
    hidden = torch.tanh(X @ w[:15].view(5, 3).T + w[15:20])
    return (hidden @ w[20:25] + w[25] - y[:, 0]).square().mean()


hessian = torch.autograd.functional.hessian(flat_loss, nn.utils.parameters_to_vector(model.parameters()).detach())
top = torch.linalg.eigvalsh(hessian)[-1]
assert abs(sharpness(nn.functional.mse_loss(model(X), y)) - top) < 0.05 * top
assert log[-1][0] < log[0][0]
