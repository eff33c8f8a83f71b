# A few small steps of LoRA on a deep encoder. The A factors sit behind B, which starts at zero, so their gradients are faint.
# expect: healthy
# needs: transformers peft
# %%
import torch
from peft import LoraConfig, get_peft_model
from transformers import BertConfig, BertForSequenceClassification

config = BertConfig(vocab_size=30, hidden_size=16, intermediate_size=32, num_hidden_layers=6, num_attention_heads=2)
model = get_peft_model(BertForSequenceClassification(config), LoraConfig(task_type="SEQ_CLS", r=2))
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
tokens, labels = torch.randint(30, (8, 6)), torch.randint(2, (8,))
# %% gradcheck
for step in range(6):
    optimizer.zero_grad()
    model(tokens, labels=labels).loss.backward()
    optimizer.step()
# %% verify
assert all(p.any() for name, p in model.named_parameters() if "lora_B" in name)
