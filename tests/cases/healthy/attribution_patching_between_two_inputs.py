# Attribution patching. Detached clean activations and retained gradients from a corrupted run estimate the effect of each patch.
# expect: healthy
# %%
import torch
from torch import nn

model = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 4)).eval()
clean = torch.randn(8, 6)
corrupted = clean + 0.05 * torch.randn(8, 6)
sites = {"early": model[1], "late": model[3]}


def metric(x):
    logits = model(x)
    return (logits[:, 0] - logits[:, 1]).sum()


def run_with_cache(x):
    cache = {}
    hooks = [m.register_forward_hook(lambda _, __, out, k=k: cache.update({k: out})) for k, m in sites.items()]
    result = metric(x)
    for hook in hooks:
        hook.remove()
    return result, cache


# %% gradcheck
clean_cache = {k: v.detach() for k, v in run_with_cache(clean)[1].items()}
baseline, cache = run_with_cache(corrupted)
for activation in cache.values():
    activation.retain_grad()
baseline.backward()
effects = {k: ((clean_cache[k] - a.detach()) * a.grad).sum(0) for k, a in cache.items()}
print({k: e.abs().argmax().item() for k, e in effects.items()})
# %% verify
actual = metric(clean) - baseline
assert all(torch.allclose(e.sum(), actual, rtol=0.1, atol=1e-3) for e in effects.values())
