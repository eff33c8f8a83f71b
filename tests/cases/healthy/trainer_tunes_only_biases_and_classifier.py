# The Trainer tunes only the biases and classifier of a tiny encoder, accumulating two batches and evaluating each epoch.
# expect: healthy
# needs: transformers
# %%
import copy
import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

model = BertForSequenceClassification(BertConfig(vocab_size=20, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, initializer_range=0.2))
for name, p in model.named_parameters():
    p.requires_grad = name.endswith("bias") or name.startswith("classifier")
data = [{"input_ids": torch.randint(1, 10, (6,)) + 10 * (i % 2), "labels": i % 2} for i in range(24)]
before = copy.deepcopy(model.state_dict())
folder = tempfile.TemporaryDirectory()
args = TrainingArguments(folder.name, num_train_epochs=3, per_device_train_batch_size=8, gradient_accumulation_steps=2, learning_rate=0.02, warmup_steps=1, eval_strategy="epoch", save_strategy="no", report_to="none", use_cpu=True, disable_tqdm=True)
# %% gradcheck
trainer = Trainer(model, args, train_dataset=data, eval_dataset=data)
trainer.train()
# %% verify
folder.cleanup()
losses = [row["eval_loss"] for row in trainer.state.log_history if "eval_loss" in row]
moved = {k for k, v in model.state_dict().items() if not torch.equal(v, before[k])}
assert losses[-1] < losses[0] and "bert.pooler.dense.bias" in moved and "bert.pooler.dense.weight" not in moved
