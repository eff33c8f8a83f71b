# The Trainer resumes a tiny language model from a checkpoint of an earlier cell and loads the best one at the end.
# expect: healthy
# needs: transformers
# %%
import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

config = GPT2Config(vocab_size=12, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
data = [{"input_ids": row, "labels": row} for row in (torch.arange(16)[:, None] + torch.arange(6)) % 12]
folder = tempfile.TemporaryDirectory()

def make_trainer(steps):
    args = TrainingArguments(folder.name, max_steps=steps, learning_rate=0.01, lr_scheduler_type="constant", eval_strategy="steps", eval_steps=4, save_steps=4, load_best_model_at_end=True, report_to="none", use_cpu=True, disable_tqdm=True)
    return Trainer(GPT2LMHeadModel(config), args, train_dataset=data, eval_dataset=data)

first = make_trainer(4)
first.train()
# %% gradcheck
second = make_trainer(12)
second.train(resume_from_checkpoint=True)
# %% verify
assert second.state.global_step == 12 and second.evaluate()["eval_loss"] < first.state.best_metric
folder.cleanup()
