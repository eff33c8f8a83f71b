# Set prediction: SciPy matches predictions to targets on a detached cost, and the loss uses the matched pairs.
# expect: healthy
# needs: scipy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from scipy.optimize import linear_sum_assignment

queries, decoder = nn.Embedding(4, 6), nn.Linear(6, 2)
targets = torch.rand(4, 2)
optimizer = torch.optim.Adam([*queries.parameters(), *decoder.parameters()], lr=0.03)
losses = []
# %% gradcheck
for step in range(20):
    points = decoder(queries.weight)
    rows, columns = linear_sum_assignment(torch.cdist(points, targets).detach().numpy())
    loss = F.mse_loss(points[torch.as_tensor(rows)], targets[torch.as_tensor(columns)])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
# %% verify
assert losses[-1] < 0.5 * losses[0]
