# IA3 scalings train under reentrant checkpointing, with the frozen embeddings' output made to require gradients.
# expect: healthy
# needs: transformers peft
# %%
import torch
from peft import IA3Config, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

base = LlamaForCausalLM(LlamaConfig(vocab_size=24, hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2, use_cache=False))
base.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": True})
base.enable_input_require_grads()
model = get_peft_model(base, IA3Config(task_type="CAUSAL_LM", target_modules=["k_proj", "v_proj", "down_proj"], feedforward_modules=["down_proj"])).train()
ids = torch.randint(3, 24, (4, 8))
opt = torch.optim.Adam(model.parameters(), lr=0.02)
# %% gradcheck
for _ in range(4):
    model(input_ids=ids, labels=ids).loss.backward()
    opt.step()
    model.zero_grad()
# %% verify
scalings = [p for p in model.parameters() if p.requires_grad]
assert len(scalings) == 6 and all((p != 1).any() for p in scalings)
