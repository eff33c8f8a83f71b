# The gradient penalty of a WGAN is printed and added, but it has no graph, so the critic ignores it.
# expect: graph-cut
# %%
import torch
from torch import nn

critic = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 1, bias=False))
optimizer = torch.optim.Adam(critic.parameters(), lr=1e-2, betas=(0.0, 0.9))


def gradient_penalty(real, fake):
    mixed = torch.lerp(real, fake, torch.rand(len(real), 1)).detach().requires_grad_()
    score = critic(mixed)
    slope = torch.autograd.grad(score, mixed, torch.ones_like(score))[0]  # BUG
    # FIX slope = torch.autograd.grad(score, mixed, torch.ones_like(score), create_graph=True)[0]
    return (slope.norm(dim=1) - 1).square().mean()


# %% gradcheck
for step in range(5):
    real, fake = torch.randn(16, 4) + 2, torch.randn(16, 4)
    penalty = gradient_penalty(real, fake)
    loss = critic(fake).mean() - critic(real).mean() + 10 * penalty
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(penalty.item())
# %% verify
assert penalty.requires_grad
