# An attention layer on top of BERT's batch-first states is left sequence-first, so the examples attend to each other.
# expect: batch-mixing
# line: optional
# needs: transformers accelerate
# %%
import tempfile
import torch
import torch.nn as nn
import torch.nn.functional as F
from transformers import BertConfig, BertModel, Trainer, TrainingArguments

class BertAttn(nn.Module):
    def __init__(self):
        super().__init__()
        self.bert = BertModel(BertConfig(vocab_size=40, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=24), add_pooling_layer=False)
        self.attn = nn.MultiheadAttention(embed_dim=16, num_heads=4)  # BUG
        # FIX self.attn = nn.MultiheadAttention(embed_dim=16, num_heads=4, batch_first=True)
        self.clf = nn.Linear(16, 2)

    def forward(self, input_ids, labels=None):
        h = self.bert(input_ids).last_hidden_state
        h, _ = self.attn(h, h, h)  # BLAME
        logits = self.clf(h.mean(dim=1))
        return {"logits": logits} if labels is None else {"loss": F.cross_entropy(logits, labels), "logits": logits}

ids = torch.randint(1, 40, (18, 9))
model = BertAttn()
args = TrainingArguments(output_dir=tempfile.mkdtemp(), report_to=[], save_strategy="no", use_cpu=True, disable_tqdm=True, num_train_epochs=1, per_device_train_batch_size=6)
# %% gradcheck
Trainer(model=model, args=args, train_dataset=[{"input_ids": r, "labels": int(r[0] % 2)} for r in ids]).train()
# %% verify
model.eval()
assert torch.allclose(model(ids)["logits"][:2], model(ids[:2])["logits"], atol=1e-5)
