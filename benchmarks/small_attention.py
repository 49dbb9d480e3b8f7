"""A small attention module, as a user would write it."""

from torch import nn


class SmallAttention(nn.Module):
    def __init__(self, in_features, out_features, hidden=32):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(in_features, hidden), nn.ReLU())
        self.attend = nn.Sequential(nn.Linear(hidden, hidden // 2), nn.Tanh(), nn.Linear(hidden // 2, 1))
        self.output = nn.Linear(hidden, out_features)

    def forward(self, x):
        h = self.embed(x)
        weights = self.attend(h).softmax(dim=0)
        return self.output((weights * h).sum(dim=0))
