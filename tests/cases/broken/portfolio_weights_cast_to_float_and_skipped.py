# Weights from NumPy are marked trainable and then cast to float32. The guarded update skips them, silently.
# expect: non-leaf
# %%
import numpy as np
import torch

returns = torch.randn(100, 4) * torch.tensor([0.5, 1.0, 2.0, 3.0])
logits = torch.tensor(np.zeros(4), requires_grad=True).float()  # BUG
# FIX logits = torch.tensor(np.zeros(4)).float().requires_grad_()

def sgd(params, lr):
    with torch.no_grad():
        for p in params:
            if p.grad is not None:
                p.sub_(lr * p.grad)
                p.grad = None

history = []
# %% gradcheck
for day in range(12):
    risk = (returns @ logits.softmax(0)).var()
    risk.backward()
    sgd([logits], 0.5)
    history.append(risk.item())
# %% verify
assert history[-1] < history[0]
