"""DTFD-MIL (Zhang et al. 2022): one attention model pools pseudo-bags, and a second one pools what it gives."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from milbench.models.modules.abmil import GatedAttention


def deal(keys: Tensor, pseudo_bags: int) -> Tensor:
    """Deal out the instances like cards, in the order of their keys. Each row says which are in one pseudo-bag."""
    count = min(pseudo_bags, len(keys))
    ranks = keys.argsort(descending=True).argsort()
    return ranks % count == torch.arange(count, device=keys.device)[:, None]


class DTFD(nn.Module):
    """The form with aggregated feature selection (AFS): the second tier gets each pseudo-bag's pooled vector."""

    def __init__(
        self, in_features: int, out_features: int, hidden: int = 512, attention: int = 128, pseudo_bags: int = 4
    ) -> None:
        super().__init__()
        self.pseudo_bags = pseudo_bags
        self.embed = nn.Sequential(nn.Linear(in_features, hidden, bias=False), nn.ReLU())
        self.first_attend, self.first_output = GatedAttention(hidden, attention), nn.Linear(hidden, out_features)
        self.second_attend, self.second_output = GatedAttention(hidden, attention), nn.Linear(hidden, out_features)

    def forward(self, x: Tensor, criterion: Callable[[Tensor], Tensor] | None = None) -> dict[str, Tensor]:
        h = self.embed(x)
        scores = self.first_attend(h)[0]
        # Outside training, dealing by attention needs neither random numbers nor the order of the instances.
        members = deal(torch.rand_like(scores) if self.training else scores, self.pseudo_bags)
        pooled = torch.where(members, scores, -torch.inf).softmax(dim=1) @ h
        distilled = pooled.detach()  # each tier learns from its own loss alone
        bag = self.second_attend(distilled)[0].softmax(dim=0) @ distilled
        result = {"logits": self.second_output(bag), "instance_scores": scores.softmax(dim=0)}
        if criterion is not None:
            result["loss"] = torch.vmap(criterion)(self.first_output(pooled)).mean()
        return result
