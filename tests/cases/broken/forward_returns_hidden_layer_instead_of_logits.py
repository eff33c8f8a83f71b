# The output layer is computed, but the hidden activations are returned. Cross-entropy accepts them as 32 classes.
# expect: unused-parameter
# names: fc3.weight
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(16, 32)
        self.fc2 = nn.Linear(32, 32)
        self.fc3 = nn.Linear(32, 4)  # BLAME

    def forward(self, x):
        x = F.relu(self.fc1(x.flatten(1)))
        x = F.relu(self.fc2(x))
        out = self.fc3(x)  # BLAME
        return F.log_softmax(x, dim=1)  # BUG
        # FIX return F.log_softmax(out, dim=1)

trainloader = DataLoader(TensorDataset(torch.randn(48, 1, 4, 4), torch.randint(4, (48,))), 12, shuffle=True)
net = Net()
optimizer = torch.optim.Adadelta(net.parameters())
# %% gradcheck
for epoch in range(3):
    running_loss = 0.0
    for i, data in enumerate(trainloader, 0):
        inputs, labels = data
        optimizer.zero_grad()
        loss = F.nll_loss(net(inputs), labels)
        loss.backward()
        optimizer.step()
        running_loss += loss.item()
print("Finished Training")
# %% verify
assert net.fc3.weight.grad is not None
