# The optimizer is made before the adapters are added. Training runs and the loss stays level.
# expect: not-optimized
# needs: transformers peft
# %%
import torch
from peft import IA3Config, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

sizes = dict(vocab_size=24, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
model = LlamaForCausalLM(LlamaConfig(**sizes))
config = IA3Config(target_modules=["v_proj", "down_proj"], feedforward_modules=["down_proj"])
tokens = torch.randint(24, (4, 6))
losses = []
# %% gradcheck
optimizer = torch.optim.Adam(model.parameters(), lr=5e-2)  # BUG
model = get_peft_model(model, config)  # BLAME
# FIX optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr=5e-2)
for step in range(4):
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    model.zero_grad()
    losses.append(loss.item())
# %% verify
assert losses[-1] < losses[0]
