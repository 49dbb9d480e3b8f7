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
        self.first_attend = GatedAttention(hidden, attention)
        self.first_output = nn.Linear(hidden, out_features)
        self.second_attend = GatedAttention(hidden, attention)
        self.second_output = nn.Linear(hidden, out_features)

    def forward(self, x: Tensor, criterion: Callable[[Tensor], Tensor] | None = None) -> dict[str, Tensor]:
        h = self.embed(x)  # (instances, hidden)
        scores = self.first_attend(h)[0]  # (instances,)
        # Outside training, dealing by attention needs neither random numbers nor the order of the instances.
        keys = torch.rand_like(scores) if self.training else scores
        members = deal(keys, self.pseudo_bags)  # (pseudo-bags, instances)
        first_weights = torch.where(members, scores, -torch.inf).softmax(dim=1)
        pooled = first_weights @ h  # (pseudo-bags, hidden)
        distilled = pooled.detach()  # each tier learns from its own loss alone
        second_weights = self.second_attend(distilled)[0].softmax(dim=0)
        bag = second_weights @ distilled
        result = {"logits": self.second_output(bag), "instance_scores": scores.softmax(dim=0)}
        if criterion is not None:
            result["loss"] = torch.vmap(criterion)(self.first_output(pooled)).mean()
        return result
