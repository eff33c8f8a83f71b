# Training in the functional style. The module is only a template, and plain tensors without requires_grad are replaced every step.
# expect: healthy
# %%
import torch
from torch import nn
from torch.func import functional_call, grad_and_value

template = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
params = {k: v.detach().clone() for k, v in template.named_parameters()}
moments = {k: (torch.zeros_like(v), torch.zeros_like(v)) for k, v in params.items()}
X = torch.randn(80, 2)
y = X.prod(1, keepdim=True).tanh()


@grad_and_value
def objective(params):
    return (functional_call(template, params, X) - y).square().mean()


def adam(params, moments, grads, t, lr=0.03):
    moments = {k: (m.lerp(grads[k], 0.1), v.lerp(grads[k] ** 2, 0.01)) for k, (m, v) in moments.items()}
    size = lr * (1 - 0.99**t) ** 0.5 / (1 - 0.9**t)
    return {k: params[k] - size * m / (v.sqrt() + 1e-8) for k, (m, v) in moments.items()}, moments


# %% gradcheck
for t in range(1, 121):
    grads, loss = objective(params)
    params, moments = adam(params, moments, grads, t)
template.load_state_dict(params)
# %% verify
assert (template(X) - y).square().mean() < 0.1 * y.var()
