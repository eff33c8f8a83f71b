# TRPO on a contextual bandit. The KL gradient is zero at the old policy; only its curvature is used, and no optimizer exists.
# expect: healthy
# %%
import torch
from torch import nn
from torch.distributions import Categorical, kl_divergence
from torch.nn.utils import parameters_to_vector, vector_to_parameters

policy = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 3))
params = list(policy.parameters())


def flat_grad(value, **kwargs):
    return torch.cat([g.reshape(-1) for g in torch.autograd.grad(value, params, **kwargs)])


def conjugate_gradient(product, b, iterations=6):
    x, r, p = torch.zeros_like(b), b.clone(), b.clone()
    for _ in range(iterations):
        Ap, rr = product(p), r @ r
        alpha = rr / (p @ Ap)
        x += alpha * p
        r -= alpha * Ap
        p = r + (r @ r) / rr * p
    return x


# %% gradcheck
returns = []
for update in range(15):
    states = torch.randn(256, 4)
    with torch.no_grad():
        old = Categorical(logits=policy(states))
    actions = old.sample()
    rewards = (actions == states[:, :3].argmax(1)).float()
    returns.append(rewards.mean().item())

    def surrogate():
        new = Categorical(logits=policy(states))
        ratio = (new.log_prob(actions) - old.log_prob(actions)).exp()
        return (ratio * (rewards - rewards.mean())).mean(), kl_divergence(old, new).mean()

    gain, kl = surrogate()
    g = flat_grad(gain, retain_graph=True)
    kl_grad = flat_grad(kl, create_graph=True)
    direction = conjugate_gradient(lambda v: flat_grad(kl_grad @ v, retain_graph=True) + 0.05 * v, g)
    full_step = direction * (2 * 0.03 / (direction @ g)).sqrt()
    start = parameters_to_vector(params).detach()
    for shrink in (1, 0.5, 0.25, 0.125, 0):
        vector_to_parameters(start + shrink * full_step, params)
        new_gain, new_kl = surrogate()
        if new_gain > gain and new_kl < 0.03:
            break
# %% verify
assert returns[-1] > returns[0] + 0.3
