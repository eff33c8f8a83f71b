# Langevin sampling: the first move works, and on the second the particles have no .grad.
# expect: non-leaf
# %%
import torch

def energy(z):
    return 0.5 * ((z - 3) ** 2).sum()

def sample(n_steps, eps=0.1):
    z = torch.randn(64, 2, requires_grad=True)
    for _ in range(n_steps):
        energy(z).backward()
        z = z - eps * z.grad + (2 * eps) ** 0.5 * torch.randn_like(z)  # BUG
        # FIX z = (z - eps * z.grad + (2 * eps) ** 0.5 * torch.randn_like(z)).detach().requires_grad_()
    return z.detach()
# %% gradcheck
particles = sample(50)
# %% verify
assert abs(particles.mean() - 3) < 0.5
