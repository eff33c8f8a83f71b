# Named loss terms go into a dict for the progress bar, and the total reads one of them back from there.
# expect: graph-cut
# names: depth.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn

net = nn.ModuleDict({"trunk": nn.Linear(6, 12), "label": nn.Linear(12, 3), "depth": nn.Linear(12, 1)})
x, labels, depths = torch.randn(32, 6), torch.randint(3, (32,)), torch.rand(32, 1)
optimizer = torch.optim.AdamW(net.parameters(), lr=1e-2)


def compute_terms():
    hidden = net["trunk"](x).tanh()
    return {"label": F.cross_entropy(net["label"](hidden), labels), "depth": F.l1_loss(net["depth"](hidden), depths)}


# %% gradcheck
for step in range(5):
    terms = compute_terms()
    shown = {name: value.item() for name, value in terms.items()}  # BLAME
    total = terms["label"] + 0.5 * shown["depth"]  # BUG
    # FIX total = terms["label"] + 0.5 * terms["depth"]
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
    print(step, shown)
# %% verify
assert net["depth"].weight.grad is not None
