# Deep clustering: features go to scikit-learn, and the cluster ids come back as labels for the same network.
# expect: healthy
# needs: sklearn
# %%
import torch
import torch.nn.functional as F
from torch import nn
from sklearn.cluster import KMeans

encoder, head = nn.Sequential(nn.Linear(4, 8), nn.Tanh()), nn.Linear(8, 2)
x = torch.randn(40, 4) + 3 * (torch.arange(40) % 2)[:, None]
optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=0.03)
# %% gradcheck
for step in range(15):
    features = encoder(x)
    if step % 5 == 0:
        clusters = KMeans(2, n_init=1, random_state=0).fit_predict(features.detach().numpy())
    loss = F.cross_entropy(head(features), torch.from_numpy(clusters).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert loss < 0.6 and encoder[0].weight.grad.any()
