# A ReNet layer sweeps an image's rows and then its columns with time-major LSTMs. The batch size happens to equal the image side.
# expect: healthy
# %%
import torch
from torch import nn


class ReNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3, padding=1)
        self.across, self.down = nn.LSTM(4, 8), nn.LSTM(8, 8)
        self.head = nn.Linear(8, 2)

    def forward(self, images):
        n, _, height, width = images.shape
        rows = self.conv(images).permute(3, 0, 2, 1).reshape(width, n * height, -1)
        rows = self.across(rows)[0].view(width, n, height, -1)
        columns = rows.permute(2, 1, 0, 3).reshape(height, n * width, -1)
        _, (last, _) = self.down(columns)
        return self.head(last.view(n, width, -1).mean(1))


def batch():
    labels = torch.randint(2, (6,))
    images = 0.2 * torch.randn(6, 1, 6, 6)
    images[labels == 0, :, 3, :] += 1
    images[labels == 1, :, :, 3] += 1
    return images, labels


model = ReNet()
optimizer = torch.optim.NAdam(model.parameters(), lr=2e-2)
# %% gradcheck
for _ in range(60):
    images, labels = batch()
    loss = nn.functional.cross_entropy(model(images), labels)
    model.zero_grad()
    loss.backward()
    optimizer.step()
# %% verify
assert loss < 0.1
assert torch.allclose(model(images)[:1], model(images[:1]), atol=1e-5)
