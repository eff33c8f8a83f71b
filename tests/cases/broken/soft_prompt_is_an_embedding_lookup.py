# A soft prompt starts as the embeddings of real words, looked up before the model is frozen. It gets no .grad.
# expect: non-leaf
# needs: transformers
# %%
import torch
from transformers import GPT2Config, GPT2LMHeadModel

config = GPT2Config(vocab_size=24, n_embd=16, n_layer=1, n_head=2, n_positions=8, bos_token_id=1, eos_token_id=1)
model = GPT2LMHeadModel(config).eval()
words, wanted = torch.tensor([[3, 7, 11]]), torch.tensor([5])
# %% gradcheck
prompt = model.get_input_embeddings()(words).clone().requires_grad_(True)  # BUG
# FIX prompt = model.get_input_embeddings()(words).detach().clone().requires_grad_(True)
model.requires_grad_(False)
start = prompt.detach().clone()
for step in range(3):
    loss = torch.nn.functional.cross_entropy(model(inputs_embeds=prompt).logits[:, -1], wanted)
    loss.backward()
    with torch.no_grad():
        prompt -= 1e-3 * prompt.grad.sign()  # BLAME
    prompt.grad = None
# %% verify
assert not torch.equal(start, prompt)
