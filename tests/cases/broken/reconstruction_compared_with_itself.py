# The batch variable is overwritten by the output, so the loss compares the output with itself and is 0 from the start.
# expect: zero-gradient
# line: optional
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

ae = nn.Sequential(nn.Linear(16, 4), nn.Tanh(), nn.Linear(4, 16))
criterion = nn.MSELoss()
opt = torch.optim.Adam(ae.parameters(), 1e-2)
loader = DataLoader(torch.rand(40, 4, 4), batch_size=10)
w0 = ae[0].weight.detach().clone()
# %% gradcheck
for epoch in range(2):
    for img in loader:
        img = img.view(img.size(0), -1)
        output = img = ae(img)  # BUG
        # FIX output = ae(img)
        loss = criterion(output, img)  # BLAME
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(f"epoch [{epoch + 1}], loss:{loss.item():.4f}")
# %% verify
assert not torch.equal(w0, ae[0].weight)
