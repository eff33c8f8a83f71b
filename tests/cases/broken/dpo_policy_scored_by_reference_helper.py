# Preference tuning with LoRA: the policy's log-probabilities come from the helper made for the reference model.
# expect: grad-disabled
# needs: transformers peft
# %%
import copy
import torch
import torch.nn as nn
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from transformers import GPT2Config, GPT2LMHeadModel

base = GPT2LMHeadModel(GPT2Config(vocab_size=30, n_embd=16, n_layer=1, n_head=2, n_positions=16, bos_token_id=0, eos_token_id=0))
ref = copy.deepcopy(base).eval().requires_grad_(False)
policy = get_peft_model(base, LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True))

@torch.no_grad()  # BUG
def seq_logp(model, ids):  # BLAME
    logp = model(input_ids=ids).logits[:, :-1].log_softmax(-1)  # BLAME
    return logp.gather(2, ids[:, 1:, None]).sum((1, 2))

chosen, rejected = torch.randint(1, 30, (2, 4, 8))
opt = torch.optim.AdamW([p for p in policy.parameters() if p.requires_grad], 1e-2)
# %% gradcheck
for step in range(2):
    margin = seq_logp(policy, chosen) - seq_logp(policy, rejected)  # BLAME
    ref_margin = seq_logp(ref, chosen) - seq_logp(ref, rejected)
    loss = -F.logsigmoid(0.1 * (margin - ref_margin)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
# %% verify
assert all(p.abs().sum() > 0 for n, p in policy.named_parameters() if "lora_B" in n)
