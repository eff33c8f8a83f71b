# Q-learning writes its targets into a detached copy of the predictions, and blends a target network through state dicts.
# expect: healthy
# %%
import copy

import torch
import torch.nn.functional as F
from torch import nn

q = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 2))
target_q = copy.deepcopy(q)
opt = torch.optim.Adam(q.parameters(), lr=0.02)
eye = torch.eye(3)
# %% gradcheck
for _ in range(70):
    s, a = torch.randint(3, (24,)), torch.randint(2, (24,))
    following = eye[(s + a) % 3]
    prediction = q(eye[s])
    wanted = prediction.detach().clone()
    future = target_q(following).gather(1, q(following).argmax(1, keepdim=True))[:, 0].detach()
    wanted[range(24), a] = a.float() + 0.5 * future
    opt.zero_grad()
    F.smooth_l1_loss(prediction, wanted).backward()
    nn.utils.clip_grad_value_(q.parameters(), 100)
    opt.step()
    online = q.state_dict()
    target_q.load_state_dict({k: 0.8 * v + 0.2 * online[k] for k, v in target_q.state_dict().items()})
# %% verify
assert torch.allclose(q(eye), torch.tensor([1.0, 2.0]).expand(3, 2), atol=0.25)
