# Group-relative policy optimisation. The ratio is always one in value, and a group with tied rewards gives an exactly zero gradient.
# expect: healthy
# %%
import torch
from torch import nn

policy = nn.Sequential(nn.Embedding(4, 12), nn.Tanh(), nn.Linear(12, 10))
optimizer = torch.optim.Adam(policy.parameters(), lr=3e-2)
answers = torch.tensor([7, 2, 9, 4])
tied = 0
# %% gradcheck
for step in range(120):
    prompt = torch.full((8,), step % 4)
    log_probs = policy(prompt).log_softmax(-1)
    completion = torch.multinomial(log_probs.exp(), 1)
    rewards = torch.tensor([float(c == answers[step % 4].item()) for c in completion.flatten().tolist()])
    advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-4)
    tied += int(rewards.std() == 0)
    chosen = log_probs.gather(1, completion).squeeze(1)
    loss = -(torch.exp(chosen - chosen.detach()) * advantages).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
# %% verify
assert tied > 10
assert torch.equal(policy(torch.arange(4)).argmax(1), answers)
