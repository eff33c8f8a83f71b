# A helper that times inference switches autograd off on entry and sets it off again on exit. The second epoch raises.
# expect: grad-disabled
# %%
import time
import torch
import torch.nn as nn
import torch.nn.functional as F

class InferenceTimer:
    def __enter__(self):
        torch.set_grad_enabled(False)  # BUG
        self.was_enabled = torch.is_grad_enabled()  # BLAME
        # FIX torch.set_grad_enabled(False)
        self.t0 = time.perf_counter()
        return self

    def __exit__(self, *exc):
        self.seconds = time.perf_counter() - self.t0
        torch.set_grad_enabled(self.was_enabled)  # BLAME

cnn = nn.Sequential(nn.Conv1d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 2))
sig, lab = torch.randn(32, 2, 10), torch.randint(2, (32,))
opt = torch.optim.Adam(cnn.parameters())
history = []
# %% gradcheck
for epoch in range(3):
    for i in range(0, 24, 8):
        loss = F.cross_entropy(cnn(sig[i:i + 8]), lab[i:i + 8])
        opt.zero_grad()
        loss.backward()
        opt.step()
    with InferenceTimer() as timer:
        history.append(F.cross_entropy(cnn(sig[24:]), lab[24:]).item())
# %% verify
assert len(history) == 3
