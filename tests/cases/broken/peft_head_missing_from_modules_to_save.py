# The new classifier has its own learning rate, but wrapping the model for LoRA froze it at its random start.
# expect: frozen
# line: optional
# needs: transformers peft
# %%
import torch
from peft import LoraConfig, get_peft_model
from transformers import BertConfig, BertForSequenceClassification

sizes = dict(vocab_size=24, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
base = BertForSequenceClassification(BertConfig(num_labels=3, max_position_embeddings=8, **sizes))
config = LoraConfig(r=2, target_modules=["query", "value"])  # BUG
# FIX config = LoraConfig(r=2, target_modules=["query", "value"], modules_to_save=["classifier"])
model = get_peft_model(base, config)  # BLAME
adapters = [p for name, p in model.named_parameters() if "lora_" in name]
head = [model.classifier.weight, model.classifier.bias]
start = head[0].detach().clone()
optimizer = torch.optim.AdamW([{"params": adapters, "lr": 1e-3}, {"params": head, "lr": 1e-2}])
tokens, labels = torch.randint(1, 24, (8, 6)), torch.randint(3, (8,))
# %% gradcheck
model.train()
for step in range(4):
    model(input_ids=tokens, labels=labels).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
# %% verify
assert not torch.equal(start, model.classifier.weight)
