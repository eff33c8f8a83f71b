# A three-step LoRA smoke test in which zero_grad lacks its parentheses.
# expect: stale-gradient
# line: optional
# needs: transformers peft
# %%
import torch
from peft import LoraConfig, get_peft_model
from transformers import GPT2Config, GPT2LMHeadModel

lm = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_embd=16, n_layer=1, n_head=2, n_positions=12, bos_token_id=0, eos_token_id=0))
lm = get_peft_model(lm, LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True, task_type="CAUSAL_LM"))
optimizer = torch.optim.AdamW(lm.parameters(), lr=1e-3)
# %% gradcheck
for ids in torch.randint(1, 32, (3, 4, 10)):
    loss = lm(input_ids=ids, labels=ids).loss
    loss.backward()  # BLAME
    optimizer.step()  # BLAME
    optimizer.zero_grad  # BUG
    # FIX optimizer.zero_grad()
# %% verify
assert all(p.grad is None for p in lm.parameters())
