# A custom Function leaves for SciPy in both directions and supplies the right derivative itself.
# expect: healthy
# needs: scipy
# %%
import torch
import torch.nn.functional as F
from scipy import special


class Bessel(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.from_numpy(special.j0(x.detach().numpy()))

    @staticmethod
    def backward(ctx, upstream):
        (x,) = ctx.saved_tensors
        return upstream * torch.from_numpy(-special.j1(x.detach().numpy()))


frequency = torch.tensor(1.0, requires_grad=True)
radius = torch.linspace(0, 3, 30)
pattern = torch.special.bessel_j0(1.4 * radius)
optimizer = torch.optim.SGD([frequency], lr=0.5)
# %% gradcheck
for step in range(20):
    optimizer.zero_grad()
    F.mse_loss(Bessel.apply(frequency * radius), pattern).backward()
    optimizer.step()
# %% verify
assert abs(frequency - 1.4) < 0.05
