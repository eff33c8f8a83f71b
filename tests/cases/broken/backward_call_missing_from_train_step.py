# The training step computes a loss and steps, but backward is only named, not called.
# expect: no-update
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

class Learner:
    def __init__(self, model):
        self.model, self.opt = model, torch.optim.Adam(model.parameters(), 0.05)

    def train_step(self, x, y):
        self.opt.zero_grad()
        loss = F.cross_entropy(self.model(x), y)  # BLAME
        loss.backward  # BUG
        # FIX loss.backward()
        self.opt.step()  # BLAME
        return loss.item()

x = torch.randn(30, 4)
learner = Learner(nn.Linear(4, 4))
# %% gradcheck
history = [learner.train_step(x, x.argmax(1)) for _ in range(10)]
# %% verify
assert history[-1] < history[0]
