# Hidden features are standardised with scikit-learn inside forward. Only the head learns.
# expect: graph-cut
# names: encoder.weight
# needs: sklearn
# %%
import torch
import torch.nn.functional as F
from torch import nn
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(6, 10), nn.Linear(10, 2)

    def forward(self, x):
        hidden = torch.tanh(self.encoder(x))
        scaled = StandardScaler().fit_transform(hidden.detach().numpy())  # BUG
        hidden = torch.as_tensor(scaled, dtype=torch.float32)  # BUG
        # FIX hidden = (hidden - hidden.mean(0)) / hidden.std(0)
        return self.head(hidden)


model, x, y = Net(), torch.randn(40, 6), torch.randint(2, (40,))
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
# %% gradcheck
for epoch in range(5):
    logits = model(x)
    print(f1_score(y, logits.detach().numpy().argmax(1)))
    optimizer.zero_grad()
    F.cross_entropy(logits, y).backward()
    optimizer.step()
# %% verify
assert model.encoder.weight.grad is not None
