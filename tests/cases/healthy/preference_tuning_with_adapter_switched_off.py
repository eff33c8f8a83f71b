# Preference tuning gets its reference scores from the same model, with the adapter disabled and no gradients.
# expect: healthy
# needs: transformers peft
# %%
import math

import torch
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(vocab_size=20, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
model = get_peft_model(LlamaForCausalLM(config), LoraConfig(r=2, target_modules=["v_proj", "up_proj"]))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
pairs = torch.randint(20, (8, 6))


def margin():
    log_p = model(pairs).logits[:, :-1].log_softmax(-1).gather(2, pairs[:, 1:, None]).sum((1, 2))
    return log_p[:4] - log_p[4:]


# %% gradcheck
for step in range(6):
    with torch.no_grad(), model.disable_adapter():
        reference = margin()
    loss = -F.logsigmoid(margin() - reference).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
# %% verify
assert loss < math.log(2)
