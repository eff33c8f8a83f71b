# Prompt tuning. Every weight of the language model is frozen, and only a few virtual token embeddings learn.
# expect: healthy
# needs: transformers peft
# %%
import torch
from peft import PromptTuningConfig, get_peft_model
from transformers import GPT2Config, GPT2LMHeadModel, get_linear_schedule_with_warmup

base = GPT2LMHeadModel(
    GPT2Config(
        vocab_size=20, n_positions=16, n_embd=16, n_layer=1, n_head=2,
        initializer_range=0.3, bos_token_id=0, eos_token_id=0,
    )
)
model = get_peft_model(base, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=6))
frozen = {k: v.clone() for k, v in base.state_dict().items()}
ids = torch.randint(1, 20, (16, 4))
ids[:, -1] = 7
labels = ids.masked_fill(torch.arange(4) < 3, -100)
batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": labels}
optimizer = torch.optim.AdamW(model.parameters(), lr=0.2)
scheduler = get_linear_schedule_with_warmup(optimizer, 4, 40)
first = model.eval()(**batch).loss.item()
# %% gradcheck
model.train()
for _ in range(40):
    model(**batch).loss.backward()
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()
# %% verify
assert model.eval()(**batch).loss < 0.7 * first
assert all(torch.equal(v, frozen[k]) for k, v in base.state_dict().items())
