# Old-style code wraps the encoder's output in Variable before decoding. Only the decoder trains.
# expect: graph-cut
# names: encoder.weight
# %%
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable

model = nn.ModuleDict({"encoder": nn.Linear(8, 3), "decoder": nn.Linear(3, 8)})
optimizer = torch.optim.Adadelta(model.parameters())
total = 0
# %% gradcheck
for batch in torch.randn(6, 16, 8):
    batch = Variable(batch)
    code = model.encoder(batch).tanh()
    code = Variable(code, requires_grad=True)  # BUG
    loss = F.mse_loss(model.decoder(code), batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss.data
# %% verify
assert model.encoder.weight.grad is not None
