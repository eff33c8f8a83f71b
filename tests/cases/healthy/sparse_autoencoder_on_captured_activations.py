# A top-k sparse autoencoder learns from a host model's detached activations. Decoder gradients lose their radial part before each step.
# expect: healthy
# %%
import torch
from torch import nn

host = nn.Sequential(nn.Linear(3, 12), nn.GELU(), nn.Linear(12, 2))
captured = []
host[1].register_forward_hook(lambda module, args, out: captured.append(out.detach()))


class SAE(nn.Module):
    def __init__(self, width=12, features=64):
        super().__init__()
        self.W_dec = nn.Parameter(nn.functional.normalize(torch.randn(features, width), dim=1))
        self.W_enc = nn.Parameter(self.W_dec.data.T.clone())
        self.b_dec = nn.Parameter(torch.zeros(width))

    def forward(self, x):
        pre = (x - self.b_dec) @ self.W_enc
        top = pre.topk(3)
        return torch.zeros_like(pre).scatter_(1, top.indices, top.values.relu()) @ self.W_dec + self.b_dec


sae = SAE()
optimizer = torch.optim.Adam(sae.parameters(), lr=1e-2)
# %% gradcheck
for _ in range(120):
    host(torch.randn(96, 3))
    acts = captured.pop()
    loss = (sae(acts) - acts).square().mean() / acts.var(0).mean()
    loss.backward()
    sae.W_dec.grad -= (sae.W_dec.grad * sae.W_dec.data).sum(1, keepdim=True) * sae.W_dec.data
    optimizer.step()
    optimizer.zero_grad()
    sae.W_dec.data /= sae.W_dec.data.norm(dim=1, keepdim=True)
# %% verify
assert loss < 0.15 and all(p.grad is None for p in host.parameters())
assert torch.allclose(sae.W_dec.norm(dim=1), torch.ones(64))
