# A character model made of plain Python layer objects, whose tensors are gathered by hand. Activations retain their gradients.
# expect: healthy
# %%
import torch
import torch.nn.functional as F

class Dense:
    def __init__(self, n, m):
        self.weight, self.bias = torch.randn(n, m) / n**0.5, torch.zeros(m)

    def __call__(self, x):
        self.out = x @ self.weight + self.bias
        return self.out

C = torch.randn(10, 4)
layers = [Dense(8, 20), Dense(20, 20), Dense(20, 10)]
layers[-1].weight *= 0.1
parameters = [C] + [p for layer in layers for p in (layer.weight, layer.bias)]
for p in parameters:
    p.requires_grad = True
X = torch.randint(10, (100, 2))
Y = (X[:, 1] + 1) % 10
losses = []
# %% gradcheck
for i in range(60):
    ix = torch.randint(100, (32,))
    x = C[X[ix]].view(32, -1)
    for layer in layers[:-1]:
        x = torch.tanh(layer(x))
    loss = F.cross_entropy(layers[-1](x), Y[ix])
    for layer in layers:
        layer.out.retain_grad()
    for p in parameters:
        p.grad = None
    loss.backward()
    for p in parameters:
        p.data += -0.4 * p.grad
    losses.append(loss.log10().item())
# %% verify
assert F.cross_entropy(layers[-1].out, Y[ix]) < 1 and all(p.grad.any() for p in parameters)
