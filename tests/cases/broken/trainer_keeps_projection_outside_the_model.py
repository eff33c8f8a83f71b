# A distillation Trainer owns the layer that maps student states to the teacher's width, so no optimizer sees it.
# expect: not-optimized
# line: optional
# needs: transformers accelerate
# %%
import tempfile

import torch
from torch import nn
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


class Distiller(Trainer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.bridge = nn.Linear(16, 10)  # BLAME
        # FIX self.model.add_module("bridge", self.bridge)

    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        out = model(input_ids=inputs["input_ids"], labels=inputs["labels"], output_hidden_states=True)
        loss = out.loss + nn.functional.mse_loss(self.bridge(out.hidden_states[-1][:, 0]), inputs["teacher"])
        return (loss, out) if return_outputs else loss


sizes = dict(vocab_size=24, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
student = BertForSequenceClassification(BertConfig(max_position_embeddings=8, **sizes))
rows = [dict(input_ids=torch.randint(1, 24, (6,)), labels=i % 2, teacher=torch.randn(10)) for i in range(16)]
args = TrainingArguments(
    tempfile.mkdtemp(), max_steps=4, per_device_train_batch_size=4, learning_rate=1e-2, remove_unused_columns=False,
    use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True,
)
trainer = Distiller(model=student, args=args, train_dataset=rows)
start = trainer.bridge.weight.detach().clone()
# %% gradcheck
trainer.train()
# %% verify
assert not torch.equal(start, trainer.bridge.weight)
