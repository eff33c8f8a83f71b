# A rate is stored as its logarithm. The hand-written update skips tensors without a gradient, so it never changes.
# expect: non-leaf
# %%
import torch

time = torch.linspace(0, 3, 30)
observed = 2.0 * torch.exp(-1.5 * time)


def constants():
    amplitude = torch.tensor(1.0, requires_grad=True)
    log_rate = torch.tensor(0.5, requires_grad=True).log()  # BUG
    # FIX log_rate = torch.tensor(0.5).log().requires_grad_()
    return amplitude, log_rate


# %% gradcheck
amplitude, log_rate = constants()
for step in range(10):
    loss = (amplitude * torch.exp(-log_rate.exp() * time) - observed).square().mean()
    loss.backward(retain_graph=True)  # BUG
    # FIX loss.backward()
    with torch.no_grad():
        for value in (amplitude, log_rate):
            if value.grad is not None:  # BLAME
                value -= 0.5 * value.grad
                value.grad = None
# %% verify
assert log_rate.exp() > 0.55
