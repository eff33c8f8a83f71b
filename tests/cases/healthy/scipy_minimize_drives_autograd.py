# SciPy's optimizer gets the value and the gradient as NumPy data and sends back a new point each time.
# expect: healthy
# needs: scipy
# %%
import numpy as np
import torch
from scipy.optimize import minimize

t = torch.linspace(0, 2, 20, dtype=torch.float64)
observed = 2 * torch.exp(-1.5 * t)


def value_and_gradient(point):
    theta = torch.tensor(point, requires_grad=True)
    loss = (theta[0] * torch.exp(-theta[1] * t) - observed).square().sum()
    loss.backward()
    return loss.item(), theta.grad.numpy()


# %% gradcheck
result = minimize(value_and_gradient, np.ones(2), jac=True, method="L-BFGS-B")
# %% verify
assert np.allclose(result.x, [2, 1.5], atol=1e-2)
