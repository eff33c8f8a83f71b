# The labels are the input ids under another name. Prompt positions are overwritten after the embedding has saved them.
# expect: inplace-modified
# needs: transformers
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from transformers import GPT2Config, GPT2LMHeadModel

lm = GPT2LMHeadModel(GPT2Config(vocab_size=25, n_embd=16, n_layer=1, n_head=2, n_positions=12, bos_token_id=0, eos_token_id=0))
opt = torch.optim.AdamW(lm.parameters(), 1e-3)
batches = [torch.randint(1, 25, (3, 10)) for _ in range(2)]

def answer_loss(ids, prompt_len=4):
    logits = lm(ids).logits
    labels = ids  # BUG
    # FIX labels = ids.clone()
    labels[:, :prompt_len] = -100  # BLAME
    return F.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
# %% gradcheck
for ids in batches:
    opt.zero_grad()
    answer_loss(ids).backward()
    opt.step()
# %% verify
assert all(b.min() >= 0 for b in batches)
