# Transfer learning: the freezing helper is called after the new classifier was put in.
# expect: frozen
# %%
import torch
import torch.nn as nn
import torch.nn.functional as F

def set_parameter_requires_grad(model, feature_extracting):
    if feature_extracting:
        for param in model.parameters():
            param.requires_grad = False  # BLAME

def initialize_model(num_classes, feature_extract=True):
    net = nn.Sequential(nn.Conv2d(3, 6, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 100))
    # FIX set_parameter_requires_grad(net, feature_extract)
    net[4] = nn.Linear(6, num_classes)
    set_parameter_requires_grad(net, feature_extract)  # BUG
    return net

model_ft = initialize_model(2)
optimizer_ft = torch.optim.SGD(model_ft[4].parameters(), lr=0.01, momentum=0.9)
loaders = {p: [(torch.rand(4, 3, 8, 8), torch.randint(2, (4,))) for _ in range(2)] for p in ("train", "val")}
w0 = model_ft[4].weight.detach().clone()
# %% gradcheck
for epoch in range(2):
    for phase in ["train", "val"]:
        model_ft.train(phase == "train")
        for inputs, labels in loaders[phase]:
            optimizer_ft.zero_grad()
            with torch.set_grad_enabled(phase == "train"):
                loss = F.cross_entropy(model_ft(inputs), labels)
                if phase == "train":
                    loss.backward()
                    optimizer_ft.step()
# %% verify
assert not torch.equal(w0, model_ft[4].weight)
