# A method was commented out but its decorator was not, and now applies to the next method. The item tower stays put.
# expect: grad-disabled
# names: items.weight
# %%
import torch
from torch import nn


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(10, 4), nn.Linear(6, 4)

    @torch.no_grad()  # BUG
    # def top_items(self, user, catalogue):
    #     return (self.users(user) @ self.embed_items(catalogue).T).topk(3).indices

    def embed_items(self, features):  # BLAME
        return self.items(features).tanh()  # BLAME

    def forward(self, user, features):
        return (self.users(user) * self.embed_items(features)).sum(1)  # BLAME


model = Recommender()
start = model.items.weight.detach().clone()
optimizer = torch.optim.Adagrad(model.parameters(), lr=0.1)
user, features, clicked = torch.randint(10, (32,)), torch.randn(32, 6), torch.randint(2, (32,)).float()
# %% gradcheck
for step in range(5):
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(model(user, features), clicked).backward()
    optimizer.step()
    with torch.no_grad():
        accuracy = ((model(user, features) > 0) == clicked).float().mean()
# %% verify
assert not torch.equal(start, model.items.weight)
