# A Jacobian is built row by row from one retained graph. The weights get no gradient and nothing is stepped.
# expect: healthy
# %%
import torch
from torch import nn

net = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 4))
x = torch.randn(3, requires_grad=True)
# %% gradcheck
y = net(x)
rows = []
for output in y:
    x.grad = None
    output.backward(retain_graph=True, inputs=[x])
    rows.append(x.grad.clone())
jacobian = torch.stack(rows)
# %% verify
assert torch.allclose(jacobian, torch.autograd.functional.jacobian(net, x), atol=1e-6)
