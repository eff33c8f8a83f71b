# A custom linear decay given to the Trainer uses floor division, so its factor is zero on every step.
# expect: no-update
# line: optional
# needs: transformers accelerate
# %%
import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

config = GPT2Config(vocab_size=24, n_embd=16, n_layer=1, n_head=2, n_positions=8, bos_token_id=1, eos_token_id=1)
model = GPT2LMHeadModel(config)
start = model.lm_head.weight.detach().clone()
rows = [dict(input_ids=text, labels=text) for text in torch.randint(24, (12, 6))]
total = 6
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: (total - step) // (total + 1))  # BUG
# FIX schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: (total - step) / (total + 1))
args = TrainingArguments(
    tempfile.mkdtemp(), max_steps=total, per_device_train_batch_size=4,
    use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True,
)
# %% gradcheck
Trainer(model=model, args=args, train_dataset=rows, optimizers=(optimizer, schedule)).train()
# %% verify
assert not torch.equal(start, model.lm_head.weight)
