# A class-weighted Trainer takes its logits from prediction_step, which is meant for evaluation. Training raises at once.
# expect: grad-disabled
# needs: transformers accelerate
# %%
import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


class WeightedTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        features = {"input_ids": inputs["input_ids"]}
        _, logits, _ = self.prediction_step(model, features, prediction_loss_only=False)  # BUG
        # FIX logits = model(**features).logits
        loss = torch.nn.functional.cross_entropy(logits, inputs["labels"], weight=torch.tensor([1.0, 3.0]))
        return (loss, {"logits": logits}) if return_outputs else loss


sizes = dict(vocab_size=24, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
model = BertForSequenceClassification(BertConfig(max_position_embeddings=8, **sizes))
start = model.classifier.weight.detach().clone()
rows = [dict(input_ids=torch.randint(1, 24, (6,)), labels=i % 2) for i in range(12)]
args = TrainingArguments(
    tempfile.mkdtemp(), max_steps=3, per_device_train_batch_size=4, learning_rate=1e-2,
    use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True,
)
# %% gradcheck
WeightedTrainer(model=model, args=args, train_dataset=rows).train()
# %% verify
assert not torch.equal(start, model.classifier.weight)
