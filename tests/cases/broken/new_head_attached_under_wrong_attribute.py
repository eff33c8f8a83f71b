# The new head is attached as "fc", but this model calls its head "classifier". Only the old head gets gradients.
# expect: unused-parameter
# names: fc.weight
# line: optional
# needs: transformers
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from transformers import BertConfig, BertForSequenceClassification

model = BertForSequenceClassification(BertConfig(vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=24, num_labels=10))
head = nn.Linear(16, 3)  # BLAME
model.fc = head  # BUG
# FIX model.classifier = head
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
ids, labels = torch.randint(1, 50, (3, 6, 9)), torch.randint(3, (3, 6))
# %% gradcheck
model.train()
for b_ids, b_labels in zip(ids, labels):
    model.zero_grad()
    loss = F.cross_entropy(model(b_ids).logits, b_labels)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
# %% verify
assert head.weight.grad is not None
