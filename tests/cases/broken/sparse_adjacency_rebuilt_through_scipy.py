# Learned edge weights are normalised as a SciPy sparse matrix and turned back into a sparse tensor.
# expect: graph-cut
# names: edge_weight
# needs: scipy
# %%
import torch
import torch.nn.functional as F
from torch import nn
from scipy import sparse

edges = torch.tensor([[0, 1, 2, 3, 4, 5, 0, 2], [1, 2, 3, 4, 5, 0, 3, 5]])
edge_weight, layer = nn.Parameter(torch.ones(8)), nn.Linear(4, 2)
nodes, labels = torch.randn(6, 4), torch.arange(6) % 2
optimizer = torch.optim.Adam([edge_weight, *layer.parameters()], lr=0.02)


def adjacency():
    matrix = sparse.coo_matrix((edge_weight.numpy(force=True), tuple(edges.numpy())), shape=(6, 6)) / 2  # BUG
    return torch.sparse_coo_tensor(edges, matrix.data.astype("float32"), (6, 6))  # BUG
    # FIX return torch.sparse_coo_tensor(edges, edge_weight / 2, (6, 6))


# %% gradcheck
for step in range(5):
    optimizer.zero_grad()
    F.cross_entropy(torch.sparse.mm(adjacency(), layer(nodes)), labels).backward()
    optimizer.step()
# %% verify
assert edge_weight.grad is not None
