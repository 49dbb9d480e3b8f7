"""CLAM (Lu et al. 2021): gated attention, with a loss that separates the most and the least attended instances."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from milbench.models.modules.abmil import GatedAttention


class InstanceClustering(nn.Module):
    """One linear classifier per class, trained on pseudo-labels that come from attention.

    To the classifier of the bag's class, the `top_k` most attended instances are positive and the `top_k` least
    attended are negative. With `subtyping`, the most attended are also negative to every other class's classifier.
    """

    # A bag of one instance leaves it unused. A stack then gives it a gradient of zero, instead of giving up.
    stacks_while_unused = True

    def __init__(self, features: int, classes: int, top_k: int, subtyping: bool) -> None:
        super().__init__()
        self.top_k = top_k
        self.subtyping = subtyping
        self.classify = nn.Linear(features, classes)

    def forward(self, h: Tensor, scores: Tensor, label: Tensor) -> Tensor:
        """`scores` has one row of attention per class, or one row for all of them."""
        k = min(self.top_k, len(h) // 2)  # no instance may get both labels
        if k == 0:
            return h.new_zeros(())
        margins = self.classify(h).T  # (classes, instances)
        order = scores.argsort(dim=1).expand_as(margins)
        least = margins.gather(1, order[:, :k])  # (classes, k)
        most = margins.gather(1, order[:, -k:])
        # For two classes, the smooth SVM loss with a margin and a temperature of 1 is softplus(1 - y f).
        as_own = softplus(1 + torch.cat([-most, least], dim=1)).mean(dim=1)
        is_own = torch.arange(len(margins), device=h.device) == label
        if self.subtyping:
            as_other = softplus(1 + most).mean(dim=1)
            return torch.where(is_own, as_own, as_other).mean()
        return (as_own * is_own).sum()


class CLAM(nn.Module):
    """One attention branch serves all classes. The bag's loss has the share `bag_weight` of the whole loss."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: int = 512,
        attention: int = 256,
        dropout: float = 0.25,
        top_k: int = 8,
        bag_weight: float = 0.7,
        subtyping: bool = False,
    ) -> None:
        super().__init__()
        self.instance_weight = (1 - bag_weight) / bag_weight
        self.embed = nn.Sequential(nn.Linear(in_features, hidden), nn.ReLU(), nn.Dropout(dropout))
        # Dropout on both factors of the gate is the same as one dropout on their product, at this rate.
        self.attend = GatedAttention(hidden, attention, dropout=1 - (1 - dropout) ** 2)
        self.output = nn.Linear(hidden, out_features)
        self.clustering = InstanceClustering(hidden, max(out_features, 2), top_k, subtyping)

    def forward(self, x: Tensor, label: Tensor | None = None) -> dict[str, Tensor]:
        h = self.embed(x)  # (instances, hidden)
        scores = self.attend(h)  # (1, instances)
        weights = scores[0].softmax(dim=0)
        result = {"logits": self.output(weights @ h), "instance_scores": weights}
        if label is not None:
            result["loss"] = self.instance_weight * self.clustering(h, scores, label)
        return result


class CLAMMultiBranch(nn.Module):
    """Each class has its own attention branch and output unit. A single output is the difference of two branches."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        hidden: int = 512,
        attention: int = 256,
        dropout: float = 0.25,
        top_k: int = 8,
        bag_weight: float = 0.7,
        subtyping: bool = False,
    ) -> None:
        super().__init__()
        branches = max(out_features, 2)
        self.out_features = out_features
        self.instance_weight = (1 - bag_weight) / bag_weight
        self.embed = nn.Sequential(nn.Linear(in_features, hidden), nn.ReLU(), nn.Dropout(dropout))
        self.attend = GatedAttention(hidden, attention, branches, dropout=1 - (1 - dropout) ** 2)
        self.output = nn.Linear(hidden, branches)
        self.clustering = InstanceClustering(hidden, branches, top_k, subtyping)

    def forward(self, x: Tensor, label: Tensor | None = None) -> dict[str, Tensor]:
        h = self.embed(x)  # (instances, hidden)
        scores = self.attend(h)  # (branches, instances)
        weights = scores.softmax(dim=1)
        logits = self.output(weights @ h).diagonal()  # each unit reads its own branch alone
        winner = logits.argmax(dim=0, keepdim=True)  # the instances' scores are those of its branch
        result = {
            "logits": logits[1:] - logits[:1] if self.out_features == 1 else logits,
            "instance_scores": weights.index_select(0, winner)[0],
        }
        if label is not None:
            result["loss"] = self.instance_weight * self.clustering(h, scores, label)
        return result
