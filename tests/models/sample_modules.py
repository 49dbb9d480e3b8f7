"""Torch modules as people write them, right and wrong."""

import torch
from torch import nn


class Small(nn.Module):
    def __init__(self, in_features, out_features, hidden=8, dropout=0.0):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(in_features, hidden), nn.ReLU(), nn.Dropout(dropout))
        self.attend, self.head = nn.Linear(hidden, 1, bias=False), nn.Linear(hidden, out_features)

    def forward(self, x):
        h = self.embed(x)
        weights = self.attend(h).softmax(dim=0)
        return self.head(weights.T @ h), weights


class Normalised(Small):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features, dropout=0.3)
        self.embed.insert(2, nn.BatchNorm1d(8))
        self.head = nn.Sequential(self.head, nn.BatchNorm1d(out_features))


class Branching(Small):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else x.flip(0))


class Remembering(Small):
    def forward(self, x):
        logits, self.last = super().forward(x)
        return logits


class Placed(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.head = nn.LazyLinear(classes)

    def forward(self, x, coords, label=None):
        logits = self.head(coords.mean(dim=0))
        return {"logits": logits, "loss": None if label is None else 1e-3 * logits.square().sum()}


class Sampled(Small):
    def forward(self, x):
        assert len(x) <= 2 or not self.training
        return len(x) * torch.ones(1) if not self.training else super().forward(x)


class PerInstance(Small):
    def forward(self, x):
        return self.head(self.embed(x))


class Empty(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.layers = [nn.Linear(in_features, out_features)]


class NotANumber(Small):
    def forward(self, x):
        return super().forward(x)[0] / 0 * 0


class Raising(Small):
    def forward(self, x):
        return x @ x[:, :1].T


class Counting(Small):
    """Its output grows with the number of steps, which it keeps in a buffer."""

    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        self.steps = self.steps + self.training
        return super().forward(x)[0] * self.steps / 10


class Forgetful(Counting):
    def __init__(self, in_features, out_features):
        Small.__init__(self, in_features, out_features)
        self.steps = 0


class Hooked(Small):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.head.weight.register_hook(torch.sign)


class Pruning(Small):
    def forward(self, x):
        return super().forward(x[x[:, 0] > x[:, 0].median()] if len(x) > 40 else x)[0]


class Squeezed(Small):
    def forward(self, x):
        logits, weights = super().forward(x)
        return logits, weights.squeeze(), 0.01 * logits.square().sum()


class RowPerClass(Small):
    def forward(self, x):
        return super().forward(x)[0], torch.arange(len(x)).expand(self.head.out_features, -1).float()


class WithProbability(Small):
    def forward(self, x):
        logits = super().forward(x)[0]
        return logits, logits.sigmoid()


class Misnamed(Small):
    def forward(self, x):
        logits = super().forward(x)[0]
        return {"logits": logits, "aux_loss": logits.square().sum()}


class Rescaling(Placed):
    def forward(self, x, coords):
        coords /= 2
        return super().forward(x, coords if x.sum() > 0 else coords.flip(0))


class Sized(Small):
    def __init__(self, in_dim, hidden, n_classes=2):
        super().__init__(in_dim, n_classes, hidden)


class NeedsCoordinates(Small):
    def forward(self, x, coords):
        return super().forward(x + coords[:, :1])
