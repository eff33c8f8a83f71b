# The kernel matrix is built from the length scale in an earlier cell. The second iteration raises.
# expect: graph-reused
# %%
import torch

x = torch.linspace(0, 5, 15)
y = torch.sin(x) + 0.1 * torch.randn(15)
log_ell = torch.zeros((), requires_grad=True)
log_noise = torch.tensor(-1.0, requires_grad=True)

def rbf():
    return torch.exp(-0.5 * (x[:, None] - x) ** 2 / log_ell.exp() ** 2)  # BLAME

K = rbf()  # BUG
opt = torch.optim.Adam([log_ell, log_noise], 0.05)
history = []
# %% gradcheck
for i in range(10):
    opt.zero_grad()
    # FIX K = rbf()
    cov = K + log_noise.exp() * torch.eye(15)  # BLAME
    nll = 0.5 * (y @ torch.linalg.solve(cov, y) + torch.logdet(cov))
    nll.backward()
    opt.step()
    history.append(nll.item())
# %% verify
assert history[-1] < history[0]
