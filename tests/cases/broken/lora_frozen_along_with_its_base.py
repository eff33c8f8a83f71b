# The loop that was meant to freeze the base model runs after LoRA was added, and freezes that too.
# expect: frozen
# needs: transformers peft
# %%
import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
model = get_peft_model(LlamaForCausalLM(config), LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
for weight in model.base_model.parameters():  # BUG
    weight.requires_grad = False  # BUG
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
tokens = torch.randint(32, (4, 8))
losses = []
# %% gradcheck
for step in range(6):
    loss = model(input_ids=tokens, labels=tokens).loss
    losses.append(loss.item())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
# %% verify
assert losses[-1] < losses[0]
