# Image features replace the placeholder tokens of a language model. The projector ends as it began.
# expect: graph-cut
# names: projector.weight
# needs: transformers accelerate
# %%
import tempfile

import torch
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        config = GPT2Config(vocab_size=24, n_embd=16, n_layer=1, n_head=2, n_positions=8, bos_token_id=1, eos_token_id=1)
        self.language, self.projector = GPT2LMHeadModel(config), nn.Linear(5, 16)

    def forward(self, input_ids, image, labels):
        embeds = self.language.get_input_embeddings()(input_ids).clone()
        visual = self.projector(image)
        embeds.data[input_ids == 0] = visual.data  # BUG
        # FIX embeds[input_ids == 0] = visual
        return {"loss": self.language(inputs_embeds=embeds, labels=labels).loss}


texts = torch.randint(1, 24, (12, 6))
texts[:, 0] = 0
rows = [dict(input_ids=text, image=torch.randn(5), labels=text) for text in texts]
model = Captioner()
start = model.projector.weight.detach().clone()
args = TrainingArguments(
    tempfile.mkdtemp(), max_steps=3, per_device_train_batch_size=4, learning_rate=1e-2,
    use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True,
)
# %% gradcheck
Trainer(model=model, args=args, train_dataset=rows).train()
# %% verify
assert not torch.equal(start, model.projector.weight)
