# Feature distillation reuses a visualisation hook that detaches. The hint term never shapes the student.
# expect: graph-cut
# %%
import torch
import torch.nn.functional as F
from torch import nn

teacher = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3)).requires_grad_(False)
student = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))
activations = {}


def keep(name):
    def hook(module, inputs, output):
        activations[name] = output.detach()  # BUG
        # FIX activations[name] = output

    return hook


teacher[1].register_forward_hook(keep("teacher"))
student[1].register_forward_hook(keep("student"))
optimizer = torch.optim.Adam(student.parameters(), lr=0.01)
# %% gradcheck
for x in torch.randn(5, 16, 6):
    with torch.no_grad():
        soft = teacher(x).softmax(1)
    task = F.cross_entropy(student(x), soft)
    hint = F.mse_loss(activations["student"], activations["teacher"])
    optimizer.zero_grad()
    (task + 10 * hint).backward()
    optimizer.step()
# %% verify
assert hint.requires_grad
