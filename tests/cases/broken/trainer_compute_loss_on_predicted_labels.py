# A Trainer subclass computes its weighted loss from predicted labels instead of logits, and training raises.
# expect: graph-cut
# needs: transformers accelerate
# %%
import torch
import torch.nn.functional as F
from transformers import DistilBertConfig, DistilBertForSequenceClassification, Trainer, TrainingArguments


class WeightedTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        labels = inputs.pop("labels")
        logits = model(**inputs).logits
        scores = F.one_hot(logits.max(-1).indices, 2).float()  # BUG
        # FIX scores = logits
        return F.cross_entropy(scores, labels, weight=torch.tensor([1.0, 3.0]))


config = DistilBertConfig(vocab_size=20, dim=16, hidden_dim=16, n_layers=1, n_heads=2, initializer_range=0.1)
rows = [{"input_ids": torch.randint(1, 20, (5,)), "labels": i % 2} for i in range(24)]
arguments = TrainingArguments("run", max_steps=3, save_strategy="no", report_to=[], use_cpu=True, disable_tqdm=True)
trainer = WeightedTrainer(DistilBertForSequenceClassification(config), arguments, train_dataset=rows)
# %% gradcheck
trainer.train()
# %% verify
assert trainer.state.global_step == 3
