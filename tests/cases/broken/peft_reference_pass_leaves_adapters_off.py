# The adapters are switched off to score the reference policy and never switched on again. Backward raises.
# expect: frozen
# needs: transformers peft
# %%
import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

sizes = dict(vocab_size=24, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
model = get_peft_model(LlamaForCausalLM(LlamaConfig(**sizes)), LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-2)
chosen, rejected = torch.randint(24, (2, 4, 6))


def log_probability(tokens):
    scores = model(input_ids=tokens).logits[:, :-1].log_softmax(-1)
    return scores.gather(2, tokens[:, 1:, None]).sum((1, 2))


# %% gradcheck
model.base_model.disable_adapter_layers()  # BLAME
with torch.no_grad():
    reference = log_probability(chosen) - log_probability(rejected)
# FIX model.base_model.enable_adapter_layers()
for step in range(3):
    margin = log_probability(chosen) - log_probability(rejected) - reference
    loss = -torch.nn.functional.logsigmoid(0.5 * margin).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert all(p.abs().sum() > 0 for name, p in model.named_parameters() if "lora_B" in name)
