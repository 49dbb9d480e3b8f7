"""The networks as torch modules. These are the definitions; the compiled trainers are tested against them.

A module takes one bag: `instances` is (n, features), and `real` is (n,), False on padding. Only stacked training pads.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from milbench.models.modules.architecture import NEGATIVE_MARGIN, POSITIVE_MARGIN, QUERIES, Architecture
from milbench.tasks import TASKS


def squash(vector: Tensor) -> Tensor:
    """Shrink a vector to a length in [0, 1), keeping its direction (Yan et al. 2018, eq. 3)."""
    # The epsilon keeps the gradient finite for a bag whose units are all switched off.
    squared = vector.square().sum() + 1e-12
    return vector * squared.sqrt() / (1 + squared)


def softmax(logits: Tensor, real: Tensor) -> Tensor:
    return logits.masked_fill(~real, -torch.inf).softmax(dim=0)


def mean_pool(h: Tensor, real: Tensor) -> Tensor:
    return (h * real[:, None]).sum(dim=0) / real.sum()


def max_pool(h: Tensor, real: Tensor) -> Tensor:
    return h.masked_fill(~real[:, None], -torch.inf).max(dim=0).values


class Pooling(nn.Module):
    """Turns (n, units) instance vectors into one vector."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture


class Mean(Pooling):
    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        return mean_pool(h, real)


class Max(Pooling):
    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        return max_pool(h, real)


class MeanMax(Pooling):
    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        return torch.cat([mean_pool(h, real), max_pool(h, real)])


class LogSumExp(Pooling):
    """log(mean(exp(r h))) / r: a mean for small r, a maximum for large r."""

    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        r = self.architecture.sharpness
        return ((r * h).masked_fill(~real[:, None], -torch.inf).logsumexp(dim=0) - real.sum().to(h.dtype).log()) / r


class PNorm(Pooling):
    """mean(h^p)^(1/p), with p = 1 + exp(order) learned for each unit (Pevny and Somol 2016, section 3)."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.order = nn.Parameter(torch.zeros(architecture.widths[-1]))

    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        p, top = 1 + self.order.exp(), max_pool(h, real).detach()
        # Dividing by the maximum avoids overflow; the ones stand where a power of zero would have no gradient.
        on, any_on = (h > 0) & real[:, None], top > 0
        powers = torch.where(on, h / torch.where(any_on, top, 1), 1) ** p * on
        return top * torch.where(any_on, mean_pool(powers, real), 1) ** (1 / p)


class Dynamic(Pooling):
    """Yan et al. 2018, Algorithm 1, up to the last squash: instances that agree with the bag's vector gain weight."""

    def weights(self, h: Tensor, real: Tensor) -> Tensor:
        logits = torch.zeros_like(h[:, 0])
        for _ in range(self.architecture.routing - 1):
            logits = logits + h @ squash(softmax(logits, real) @ h)
        return softmax(logits, real)

    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        return self.weights(h, real) @ h


class Attention(Pooling):
    """Ilse et al. 2018: weights softmax(w . tanh(V h)), the tanh multiplied by sigmoid(U h) when gated."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        units, self.gated = architecture.widths[-1], architecture.pooling == "gated-attention"
        self.project = nn.Linear(units, 2 * units if self.gated else units)  # V above U
        self.score = nn.Linear(units, 1, bias=False)

    def weights(self, h: Tensor, real: Tensor) -> Tensor:
        value, gate = self.project(h).tensor_split([h.shape[1]], dim=1)
        return softmax(self.score(value.tanh() * gate.sigmoid() if self.gated else value.tanh())[:, 0], real)

    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        return self.weights(h, real) @ h


class Unpadded(nn.Module):
    """A user's pooling, which never sees padding."""

    def __init__(self, pool: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        pooled = self.pool(h)
        if pooled.shape != h.shape[1:]:
            raise ValueError(
                f"The pooling must turn {tuple(h.shape)} into {tuple(h.shape[1:])}, not {tuple(pooled.shape)}."
            )
        return pooled


POOLINGS: dict[str, type[Pooling]] = {
    "attention": Attention,
    "best-instance": Max,
    "dynamic": Dynamic,
    "gated-attention": Attention,
    "lse": LogSumExp,
    "max": Max,
    "mean": Mean,
    "mean-max": MeanMax,
    "pnorm": PNorm,
}


class BagNetwork(nn.Module):
    """DP-MINN, MI-Net, the attention networks and the embedded network. It returns its output units."""

    def __init__(self, architecture: Architecture, pooling: nn.Module | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.layers = nn.ModuleList(
            nn.Linear(*pair) for pair in pairwise((architecture.features, *architecture.widths))
        )
        self.pooling = POOLINGS[architecture.pooling](architecture) if pooling is None else pooling
        if architecture.loss != "margin":
            self.output = nn.Linear(architecture.shapes()["output.weight"][1], architecture.outputs)

    def forward(self, instances: Tensor, real: Tensor) -> Tensor:
        h = instances
        for layer in self.layers:
            h = layer(h).relu()
        if self.architecture.loss == "margin":
            squared = self.pooling(h, real).square().sum() + 1e-12
            return (squared / (1 + squared) - 0.5)[None]  # the squashed vector's length, less the threshold
        if self.architecture.pooling == "best-instance":
            return self.pooling(self.output(h), real)
        return self.output(self.pooling(h, real))

    def loss(self, instances: Tensor, real: Tensor, target: Tensor) -> Tensor:
        return LOSSES[self.architecture.loss](self(instances, real), target)


class DualStream(nn.Module):
    """DSMIL (Li et al. 2021): one stream finds the critical instance, the other attends to those that resemble it."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.instance, self.output = nn.Linear(features, 1), nn.Linear(features, 1)
        self.query, self.value = nn.Linear(features, QUERIES), nn.Linear(features, features)

    def streams(self, h: Tensor, real: Tensor) -> Tensor:
        top, critical = self.instance(h)[:, 0].masked_fill(~real, -torch.inf).max(dim=0)
        queries = self.query(h)
        agreement = queries @ queries.index_select(0, critical[None])[0] / queries.shape[1] ** 0.5
        # The weights sum to 1, so the value layer may come after the sum, where it is cheaper.
        return torch.stack([top, self.output(self.value(softmax(agreement, real) @ h))[0]])

    def forward(self, instances: Tensor, real: Tensor) -> Tensor:
        return self.streams(instances, real).mean(dim=0, keepdim=True)

    def loss(self, instances: Tensor, real: Tensor, target: Tensor) -> Tensor:
        return LOSSES["cross-entropy"](self.streams(instances, real)[None], target).mean()


def margin_loss(outputs: Tensor, target: Tensor) -> Tensor:
    """Yan et al. 2018, eq. 6."""
    length, label = outputs[0] + 0.5, target[0]
    return label * (POSITIVE_MARGIN - length).relu() ** 2 + (1 - label) * (length - NEGATIVE_MARGIN).relu() ** 2


def hinge_loss(outputs: Tensor, target: Tensor) -> Tensor:
    return (1 - (2 * target[0] - 1) * outputs[0]).relu()


LOSSES: dict[str, Any] = {"margin": margin_loss, "hinge": hinge_loss}
LOSSES |= {task.loss_name: task.loss for task in TASKS.values()}
