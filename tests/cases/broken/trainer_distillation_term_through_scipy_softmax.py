# A distillation Trainer softens both sets of logits with SciPy. The student trains as if there were no teacher.
# expect: graph-cut
# needs: transformers accelerate scipy
# %%
import tempfile
import torch
import torch.nn as nn
import torch.nn.functional as F
from scipy.special import log_softmax
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

cfg = BertConfig(vocab_size=40, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, num_labels=3)
teacher = BertForSequenceClassification(cfg).eval().requires_grad_(False)
student = BertForSequenceClassification(cfg)
rows = [{"input_ids": torch.randint(1, 40, (7,)), "labels": i % 3} for i in range(16)]

def kd_loss(student_logits, teacher_logits, T=2.0):
    log_q = torch.tensor(log_softmax(student_logits.detach().numpy() / T, axis=-1))  # BUG
    # FIX log_q = F.log_softmax(student_logits / T, dim=-1)
    log_p = torch.tensor(log_softmax(teacher_logits.numpy() / T, axis=-1))
    return F.kl_div(log_q, log_p, log_target=True, reduction="batchmean") * T * T

class Distiller(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
        out = model(**inputs)
        with torch.no_grad():
            soft = teacher(input_ids=inputs["input_ids"]).logits
        loss = 0.5 * out.loss + 0.5 * kd_loss(out.logits, soft)  # BLAME
        return (loss, out) if return_outputs else loss

args = TrainingArguments(output_dir=tempfile.mkdtemp(), report_to=[], save_strategy="no", use_cpu=True, disable_tqdm=True, max_steps=4, per_device_train_batch_size=4)
# %% gradcheck
Distiller(model=student, args=args, train_dataset=rows).train()
# %% verify
assert kd_loss(torch.randn(2, 3, requires_grad=True), torch.randn(2, 3)).requires_grad
