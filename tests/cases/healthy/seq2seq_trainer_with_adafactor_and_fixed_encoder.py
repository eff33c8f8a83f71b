# Seq2SeqTrainer fits a tiny T5 with Adafactor while the encoder's blocks stay frozen. Gradients still cross them to the shared embedding.
# expect: healthy
# needs: transformers accelerate
# %%
import torch
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, T5Config, T5ForConditionalGeneration

model = T5ForConditionalGeneration(
    T5Config(
        vocab_size=12, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2,
        dropout_rate=0.0, decoder_start_token_id=0,
    )
)
model.encoder.block.requires_grad_(False)
fixed = [p.clone() for p in model.encoder.block.parameters()]
rows = [{"input_ids": [k, k, 1], "labels": [13 - k, 1, -100]} for k in list(range(2, 12)) * 2]
arguments = Seq2SeqTrainingArguments(
    output_dir="run",
    max_steps=50,
    per_device_train_batch_size=20,
    learning_rate=5e-2,
    optim="adafactor",
    lr_scheduler_type="cosine",
    warmup_steps=3,
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
    use_cpu=True,
)
trainer = Seq2SeqTrainer(model=model, args=arguments, train_dataset=rows, eval_dataset=rows)
# %% gradcheck
before = trainer.evaluate()["eval_loss"]
trainer.train()
after = trainer.evaluate()["eval_loss"]
# %% verify
assert after < 0.3 * before
assert all(torch.equal(a, b) for a, b in zip(fixed, model.encoder.block.parameters()))
