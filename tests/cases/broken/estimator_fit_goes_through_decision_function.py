# A scikit-learn style wrapper reuses its decision_function while fitting, and backward raises.
# expect: grad-disabled
# needs: sklearn
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_blobs

class TorchClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, epochs=30):
        self.epochs = epochs

    def decision_function(self, X):
        with torch.no_grad():  # BLAME
            return self.net_(torch.as_tensor(X, dtype=torch.float32))  # BLAME

    def predict(self, X):
        return self.decision_function(X).argmax(1).numpy()

    def fit(self, X, y):
        self.net_ = nn.Linear(X.shape[1], 3)
        opt = torch.optim.Adam(self.net_.parameters(), lr=0.1)
        for _ in range(self.epochs):
            logits = self.decision_function(X)  # BUG
            # FIX logits = self.net_(torch.as_tensor(X, dtype=torch.float32))
            opt.zero_grad()
            F.cross_entropy(logits, torch.as_tensor(y).long()).backward()
            opt.step()
        return self

X, y = make_blobs(60, n_features=4, random_state=1)
# %% gradcheck
clf = TorchClassifier().fit(X, y)
# %% verify
assert clf.score(X, y) > 0.8
