# SciPy's L-BFGS-B is given gradients from autograd, summed over all calls so far. It stops far from the optimum.
# expect: stale-gradient
# line: optional
# needs: scipy
# %%
import numpy as np
import torch
from scipy.optimize import minimize

theta = torch.zeros(2, dtype=torch.float64, requires_grad=True)

def value_and_grad(v):
    with torch.no_grad():
        theta.copy_(torch.from_numpy(v))
    # FIX theta.grad = None
    f = (1 - theta[0]) ** 2 + 10 * (theta[1] - theta[0] ** 2) ** 2
    f.backward()  # BLAME
    return f.item(), theta.grad.numpy().copy()  # BLAME
# %% gradcheck
res = minimize(value_and_grad, np.array([-1.0, 2.0]), jac=True, method="L-BFGS-B", options={"maxfun": 100})
print(res.x, res.message)
# %% verify
assert res.fun < 1e-6
