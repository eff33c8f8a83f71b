# Tokens are sampled with generate() and then scored again with gradients for a policy-gradient step.
# expect: healthy
# needs: transformers
# %%
import torch
from transformers import GPT2Config, GPT2LMHeadModel

model = GPT2LMHeadModel(GPT2Config(vocab_size=8, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=None)).eval()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
prompt = torch.zeros(24, 1, dtype=torch.long)
history = []
# %% gradcheck
for _ in range(12):
    ids = model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=True, max_new_tokens=3, pad_token_id=7)
    reward = (ids[:, 1:] == 3).float().mean(1)
    logp = model(ids).logits[:, :-1].log_softmax(-1).gather(2, ids[:, 1:, None]).sum((1, 2))
    opt.zero_grad()
    (-(reward - reward.mean()) * logp).mean().backward()
    opt.step()
    history.append(reward.mean().item())
# %% verify
assert history[-1] > history[0] + 0.2
