# Only the output layer should train, but it shares its weight with the embedding in the frozen body.
# expect: frozen
# needs: transformers accelerate
# %%
import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

sizes = dict(vocab_size=24, n_embd=16, n_layer=1, n_head=2, n_positions=8, bos_token_id=1, eos_token_id=1)
model = GPT2LMHeadModel(GPT2Config(**sizes))  # BUG
# FIX model = GPT2LMHeadModel(GPT2Config(tie_word_embeddings=False, **sizes))
start = model.lm_head.weight.detach().clone()
rows = [dict(input_ids=text, labels=text) for text in torch.randint(24, (12, 6))]
args = TrainingArguments(
    tempfile.mkdtemp(), max_steps=3, per_device_train_batch_size=4, learning_rate=1e-2,
    use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True,
)
# %% gradcheck
model.lm_head.requires_grad_(True)
model.transformer.requires_grad_(False)  # BLAME
Trainer(model=model, args=args, train_dataset=rows).train()
# %% verify
assert not torch.equal(start, model.lm_head.weight)
