# Neuron importance in a tiny BERT. Gates of ones are hooked onto the feed-forward units and read after each batch, but never updated.
# expect: healthy
# needs: transformers
# %%
import torch
from transformers import BertConfig, BertForSequenceClassification

config = BertConfig(
    vocab_size=30, hidden_size=16, intermediate_size=12, num_hidden_layers=2,
    num_attention_heads=2, max_position_embeddings=8, initializer_range=0.2,
)
model = BertForSequenceClassification(config).eval().requires_grad_(False)
batches = [{"input_ids": torch.randint(1, 30, (8, 6)), "labels": torch.randint(2, (8,))} for _ in range(6)]
gates = torch.ones(2, 12, requires_grad=True)
for index, layer in enumerate(model.bert.encoder.layer):
    layer.intermediate.register_forward_hook(lambda module, args, out, i=index: out * gates[i])
# %% gradcheck
for batch in batches:
    model(**batch).loss.backward()
slope = gates.grad / len(batches)
print("least important:", slope.abs().argmin(1).tolist())
# %% verify
with torch.no_grad():
    intact = sum(model(**b).loss for b in batches) / len(batches)
    gates -= 0.01 * slope.sign()
    nudged = sum(model(**b).loss for b in batches) / len(batches)
assert torch.isclose(intact - nudged, 0.01 * slope.abs().sum(), rtol=0.1)
