# The frozen language model is wrapped in no_grad to save memory, which also cuts off the soft prompt before it.
# expect: grad-disabled
# names: prompt
# needs: transformers
# %%
import torch
import torch.nn.functional as F
from torch import nn
from transformers import GPT2Config, GPT2Model


class PromptTuned(nn.Module):
    def __init__(self):
        super().__init__()
        config = GPT2Config(vocab_size=20, n_embd=16, n_layer=1, n_head=2, n_positions=16)
        self.backbone = GPT2Model(config).requires_grad_(False)
        self.prompt, self.head = nn.Parameter(torch.randn(1, 3, 16)), nn.Linear(16, 2)

    def forward(self, tokens):
        embedded = torch.cat([self.prompt.expand(len(tokens), -1, -1), self.backbone.wte(tokens)], 1)
        with torch.no_grad():  # BUG
            hidden = self.backbone(inputs_embeds=embedded).last_hidden_state  # BUG
        # FIX hidden = self.backbone(inputs_embeds=embedded).last_hidden_state
        return self.head(hidden[:, -1])


model, tokens = PromptTuned(), torch.randint(20, (8, 5))
optimizer = torch.optim.Adam([model.prompt, *model.head.parameters()], lr=0.01)
# %% gradcheck
for step in range(4):
    optimizer.zero_grad()
    F.cross_entropy(model(tokens), tokens[:, 0] % 2).backward()
    optimizer.step()
# %% verify
assert model.prompt.grad is not None
