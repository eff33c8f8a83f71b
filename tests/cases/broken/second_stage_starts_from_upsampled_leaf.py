# The second stage of an image optimisation starts from an upsampled result of the first. The optimizer refuses it.
# expect: non-leaf
# %%
import torch
import torch.nn.functional as F

target = torch.rand(1, 3, 8, 8)


def refine(image):
    optimizer = torch.optim.Adam([image], lr=0.05)  # BLAME
    wanted = F.adaptive_avg_pool2d(target, image.shape[-1])
    for _ in range(8):
        optimizer.zero_grad()
        F.mse_loss(image, wanted).backward()
        optimizer.step()


coarse = torch.zeros(1, 3, 4, 4, requires_grad=True)
refine(coarse)
# %% gradcheck
fine = F.interpolate(coarse, scale_factor=2).requires_grad_()  # BUG
# FIX fine = F.interpolate(coarse.detach(), scale_factor=2).requires_grad_()
before = F.mse_loss(fine, target).item()
refine(fine)
# %% verify
assert F.mse_loss(fine, target) < before
