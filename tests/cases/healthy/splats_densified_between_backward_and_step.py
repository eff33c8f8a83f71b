# One-dimensional Gaussian splatting. The splat with most gradient is split between backward and step, so that step has nothing to apply.
# expect: healthy
# %%
import torch
from torch import nn

x = torch.linspace(0, 1, 80)
signal = torch.sin(9 * x).abs()
splats = {
    "centre": nn.Parameter(torch.tensor([0.3, 0.7])),
    "log_width": nn.Parameter(torch.full((2,), -2.3)),
    "height": nn.Parameter(torch.full((2,), 0.5)),
}
optimizer = torch.optim.Adam([{"params": [p], "name": k} for k, p in splats.items()], lr=2e-2, eps=1e-15)


def split(index):
    for group in optimizer.param_groups:
        old = group["params"][0]
        values = torch.cat([old, old[index, None]])
        if group["name"] == "height":
            values[[index, -1]] /= 2
        if group["name"] == "centre":
            values[-1] += 0.1
        new = nn.Parameter(values)
        state = optimizer.state.pop(old)
        for key in ("exp_avg", "exp_avg_sq"):
            state[key] = torch.cat([state[key], state[key][index, None]])
        optimizer.state[new] = state
        group["params"][0] = splats[group["name"]] = new


# %% gradcheck
history = []
for iteration in range(1, 161):
    offsets = (x[:, None] - splats["centre"]) / splats["log_width"].exp()
    loss = (torch.exp(-0.5 * offsets**2) @ splats["height"] - signal).square().mean()
    loss.backward()
    with torch.no_grad():
        history.append(loss.item())
        if iteration in (20, 40, 60):
            split(splats["centre"].grad.abs().argmax().item())
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
# %% verify
assert len(splats["centre"]) == 5 and history[-1] < 0.1 * history[0]
