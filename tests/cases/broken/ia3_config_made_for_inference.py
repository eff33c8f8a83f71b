# A new IA3 adapter never trains: its config was copied from an inference example.
# expect: frozen
# needs: transformers peft
# %%
import torch
from peft import IA3Config, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
scaling = IA3Config(task_type="CAUSAL_LM", inference_mode=True)  # BUG
# FIX scaling = IA3Config(task_type="CAUSAL_LM")
model = get_peft_model(LlamaForCausalLM(config), scaling)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
tokens = torch.randint(32, (4, 8))
losses = []
# %% gradcheck
for step in range(4):
    loss = model(input_ids=tokens, labels=tokens).loss
    losses.append(loss.item())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
# %% verify
assert losses[-1] < losses[0]
