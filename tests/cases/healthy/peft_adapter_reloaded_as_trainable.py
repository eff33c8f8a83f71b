# A saved LoRA adapter is loaded onto a fresh base with is_trainable and trained further.
# expect: healthy
# needs: transformers peft
# %%
import copy
import tempfile

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

base = LlamaForCausalLM(LlamaConfig(vocab_size=24, hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2))
ids = torch.randint(3, 24, (4, 8))

def fit(model, steps):
    opt = torch.optim.AdamW((p for p in model.parameters() if p.requires_grad), lr=0.01)
    seen = []
    model.train()
    for _ in range(steps):
        loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        opt.step()
        opt.zero_grad()
        seen.append(loss.item())
    return seen

first = get_peft_model(copy.deepcopy(base), LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
earlier = fit(first, 3)
folder = tempfile.TemporaryDirectory()
first.save_pretrained(folder.name, save_embedding_layers=False)
# %% gradcheck
resumed = PeftModel.from_pretrained(base, folder.name, is_trainable=True)
later = fit(resumed, 6)
# %% verify
folder.cleanup()
assert later[-1] < later[0] < earlier[0]
