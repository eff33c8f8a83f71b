# The Trainer with LoRA, gradient checkpointing, accumulation and a warm-up that starts from a rate of zero.
# expect: healthy
# needs: transformers peft accelerate
# %%
import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

config = LlamaConfig(vocab_size=20, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
model = get_peft_model(LlamaForCausalLM(config), LoraConfig(task_type="CAUSAL_LM", r=2, target_modules=["v_proj"]))
rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(20, (24, 6))]
arguments = TrainingArguments(
    output_dir="run",
    max_steps=6,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    gradient_checkpointing=True,
    warmup_steps=2,
    learning_rate=1e-2,
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
    use_cpu=True,
)
# %% gradcheck
Trainer(model=model, args=arguments, train_dataset=rows).train()
# %% verify
assert all(p.any() for name, p in model.named_parameters() if "lora_B" in name)
