"""ABMIL (Ilse et al. 2018): a bag is the mean of its instances, weighted by gated attention."""

from torch import Tensor, nn


class GatedAttention(nn.Module):
    """Scores w . (tanh(V h) * sigmoid(U h)), before any softmax: (instances, features) -> (branches, instances)."""

    def __init__(self, features: int, units: int, branches: int = 1, dropout: float = 0.0) -> None:
        super().__init__()
        self.project = nn.Linear(features, 2 * units)  # V above U
        self.dropout = nn.Dropout(dropout)
        self.score = nn.Linear(units, branches, bias=False)  # a softmax would cancel a bias

    def forward(self, h: Tensor) -> Tensor:
        value, gate = self.project(h).chunk(2, dim=1)
        return self.score(self.dropout(value.tanh() * gate.sigmoid())).T


class ABMIL(nn.Module):
    def __init__(
        self, in_features: int, out_features: int, hidden: int = 256, attention: int = 128, dropout: float = 0.25
    ) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(in_features, hidden), nn.ReLU(), nn.Dropout(dropout))
        self.attend = GatedAttention(hidden, attention)
        self.output = nn.Linear(hidden, out_features)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        h = self.embed(x)
        weights = self.attend(h)[0].softmax(dim=0)
        return {"logits": self.output(weights @ h), "instance_scores": weights}
