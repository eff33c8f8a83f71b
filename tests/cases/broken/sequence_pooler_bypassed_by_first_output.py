# A tuned pooling layer is expected, but the head reads element 0 of the encoder's output, which comes before it.
# expect: unused-parameter
# names: pooler.dense.weight
# line: optional
# needs: transformers
# %%
import torch
from torch import nn
from transformers import BertConfig, BertModel

sizes = dict(vocab_size=24, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
encoder, head = BertModel(BertConfig(max_position_embeddings=8, **sizes)), nn.Linear(16, 2)
encoder.requires_grad_(False)
encoder.pooler.requires_grad_(True)
start = encoder.pooler.dense.weight.detach().clone()
optimizer = torch.optim.Adam([*encoder.pooler.parameters(), *head.parameters()], lr=1e-2)
tokens, labels = torch.randint(1, 24, (8, 6)), torch.randint(2, (8,))
# %% gradcheck
for step in range(4):
    pooled = encoder(input_ids=tokens)[0][:, 0]  # BUG
    # FIX pooled = encoder(input_ids=tokens).pooler_output
    optimizer.zero_grad()
    nn.functional.cross_entropy(head(pooled), labels).backward()
    optimizer.step()
# %% verify
assert not torch.equal(start, encoder.pooler.dense.weight)
