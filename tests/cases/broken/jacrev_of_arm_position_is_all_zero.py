# Inverse kinematics with jacrev: the Jacobian is all zeros and the arm never moves.
# expect: graph-cut
# %%
import torch
from torch.func import jacrev

lengths, goal = torch.tensor([1.0, 0.8]), torch.tensor([0.9, 1.1])
angles = torch.tensor([0.3, 0.9])


def hand_position(angles):
    headings = angles.cumsum(0)
    x, y = (lengths * headings.cos()).sum(), (lengths * headings.sin()).sum()
    return torch.tensor([x.item(), y.item()])  # BUG
    # FIX return torch.stack([x, y])


# %% gradcheck
for step in range(6):
    jacobian = jacrev(hand_position)(angles)
    miss = goal - hand_position(angles)
    angles = angles + torch.linalg.solve(jacobian.T @ jacobian + 0.01 * torch.eye(2), jacobian.T @ miss)
    print(miss.norm().item())
# %% verify
assert (goal - hand_position(angles)).norm() < 1e-2
