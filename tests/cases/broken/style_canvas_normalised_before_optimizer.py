# The image to optimise is normalised after it was marked trainable, and Adam refuses it.
# expect: non-leaf
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

features = nn.Sequential(nn.Conv2d(3, 6, 3), nn.ReLU()).eval().requires_grad_(False)

def preprocess(img):
    return (img - 0.45) / 0.22  # BLAME

def gram(f):
    f = f.flatten(1)
    return f @ f.T / f.shape[1]

style = gram(features(preprocess(torch.rand(3, 10, 10) ** 3)))
history = []
# %% gradcheck
canvas = preprocess(torch.rand(3, 10, 10).requires_grad_(True))  # BUG
# FIX canvas = preprocess(torch.rand(3, 10, 10)).requires_grad_(True)
opt = torch.optim.Adam([canvas], lr=0.05)
for i in range(15):
    opt.zero_grad()
    loss = F.mse_loss(gram(features(canvas)), style)
    loss.backward()
    opt.step()
    history.append(loss.item())
# %% verify
assert history[-1] < history[0]
