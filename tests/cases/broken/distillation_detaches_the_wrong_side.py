# The student's logits are detached along with the teacher's, so the distillation term teaches nothing.
# expect: graph-cut
# %%
import torch
import torch.nn.functional as F
from torch import nn

teacher, student = nn.Linear(6, 4).requires_grad_(False), nn.Linear(6, 4)
optimizer = torch.optim.Adam(student.parameters(), lr=0.02)


def soft_loss(student_logits, teacher_logits):
    wanted = (teacher_logits.detach() / 2).softmax(1)
    got = (student_logits.detach() / 2).log_softmax(1)  # BUG
    # FIX got = (student_logits / 2).log_softmax(1)
    return 4 * F.kl_div(got, wanted, reduction="batchmean")


# %% gradcheck
for x in torch.randn(6, 16, 6):
    logits = student(x)
    parts = [0.1 * F.cross_entropy(logits, x[:, :4].argmax(1)), 0.9 * soft_loss(logits, teacher(x))]
    optimizer.zero_grad()
    torch.stack(parts).sum().backward()
    optimizer.step()
# %% verify
assert parts[1].requires_grad
