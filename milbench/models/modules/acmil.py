"""ACMIL (Zhang et al. 2024): several attention branches, kept apart and kept from leaning on a few instances."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from milbench.models.modules.abmil import GatedAttention


def mask_top(scores: Tensor, top_k: int, mask_rate: float) -> Tensor:
    """In each row, hide a random share of the `top_k` highest scores from the softmax. One score always stays."""
    instances = scores.shape[1]
    top, places = scores.topk(min(top_k, instances), dim=1)
    count = min(int(top.shape[1] * mask_rate), instances - 1)
    drawn = torch.rand_like(top).argsort(dim=1)[:, :count]
    return scores.scatter(1, places.gather(1, drawn), -torch.inf)


def diversity_loss(weights: Tensor) -> Tensor:
    """The mean cosine similarity of the pairs of rows."""
    unit = nn.functional.normalize(weights, dim=1)
    pairs = len(weights) * (len(weights) - 1) / 2
    return (unit @ unit.T).triu(diagonal=1).sum() / pairs


class ACMIL(nn.Module):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: int = 256,
        attention: int = 128,
        branches: int = 5,
        top_k: int = 10,
        mask_rate: float = 0.6,
    ) -> None:
        super().__init__()
        self.branches = branches
        self.top_k = top_k
        self.mask_rate = mask_rate
        self.embed = nn.Sequential(nn.Linear(in_features, hidden, bias=False), nn.ReLU())
        self.attend = GatedAttention(hidden, attention, branches)
        self.branch_outputs = nn.Linear(hidden, branches * out_features)
        self.output = nn.Linear(hidden, out_features)

    def forward(self, x: Tensor, criterion: Callable[[Tensor], Tensor] | None = None) -> dict[str, Tensor]:
        h = self.embed(x)  # (instances, hidden)
        scores = self.attend(h)  # (branches, instances)
        if self.training:
            scores = mask_top(scores, self.top_k, self.mask_rate)
        weights = scores.softmax(dim=1)
        pooled = weights @ h  # (branches, hidden)
        result = {"logits": self.output(pooled.mean(dim=0)), "instance_scores": weights.mean(dim=0)}
        if criterion is not None and self.branches > 1:
            every_pairing = self.branch_outputs(pooled).unflatten(1, (self.branches, -1))
            # The diagonal pairs each branch's vector with that branch's own classifier.
            branch_logits = every_pairing.diagonal().T  # (branches, outputs)
            result["loss"] = torch.vmap(criterion)(branch_logits).mean() + diversity_loss(weights)
        return result
