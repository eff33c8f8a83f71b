# Dropout was made in-place to save memory, and overwrites the output that tanh needs for backward.
# expect: inplace-modified
# needs: lightning
# %%
import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.dense, self.head = nn.Linear(5, 8), nn.Linear(8, 2)
        self.dropout = nn.Dropout(0.2, inplace=True)  # BUG
        # FIX self.dropout = nn.Dropout(0.2)

    def training_step(self, batch, _):
        hidden = torch.tanh(self.dense(batch[0]))
        hidden = self.dropout(hidden)  # BLAME
        return nn.functional.cross_entropy(self.head(hidden), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)


model = Classifier()
start = model.dense.weight.detach().clone()
loader = DataLoader(TensorDataset(torch.randn(24, 5), torch.randint(2, (24,))), batch_size=8)
quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False)
# %% gradcheck
lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet).fit(model, loader)
# %% verify
assert not torch.equal(start, model.dense.weight)
