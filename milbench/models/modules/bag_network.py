"""The networks as torch modules. These are the definitions; the compiled trainers are tested against them.

A module takes one bag: `instances` is (n, features), and `real` is (n,), False on padding. Only stacked training pads.
A pooling takes `h`, which is (n, units), with the same `real`.
"""

from collections.abc import Callable
from itertools import pairwise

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
        log_sum = (r * h).masked_fill(~real[:, None], -torch.inf).logsumexp(dim=0)  # (units,)
        log_count = real.sum().to(h.dtype).log()
        return (log_sum - log_count) / r


class PNorm(Pooling):
    """mean(h^p)^(1/p), with p = 1 + exp(order) learned for each unit (Pevny and Somol 2016, section 3)."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.order = nn.Parameter(torch.zeros(architecture.widths[-1]))

    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        p = 1 + self.order.exp()  # (units,)
        top = max_pool(h, real).detach()  # (units,)
        on = (h > 0) & real[:, None]  # (n, units)
        any_on = top > 0
        # Dividing by the maximum avoids overflow; the ones stand where a power of zero would have no gradient.
        ratios = h / torch.where(any_on, top, 1)
        powers = torch.where(on, ratios, 1) ** p * on
        mean_power = torch.where(any_on, mean_pool(powers, real), 1)  # (units,)
        return top * mean_power ** (1 / p)


class Dynamic(Pooling):
    """Yan et al. 2018, Algorithm 1, up to the last squash: instances that agree with the bag's vector gain weight."""

    def weights(self, h: Tensor, real: Tensor) -> Tensor:
        logits = torch.zeros_like(h[:, 0])  # (n,)
        for _ in range(self.architecture.routing - 1):
            bag_vector = squash(softmax(logits, real) @ h)  # (units,)
            logits = logits + h @ bag_vector
        return softmax(logits, real)

    def forward(self, h: Tensor, real: Tensor) -> Tensor:
        return self.weights(h, real) @ h


class Attention(Pooling):
    """Ilse et al. 2018: weights softmax(w . tanh(V h)), the tanh multiplied by sigmoid(U h) when gated."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        units = architecture.widths[-1]
        self.gated = architecture.pooling == "gated-attention"
        self.project = nn.Linear(units, 2 * units if self.gated else units)  # V above U
        self.score = nn.Linear(units, 1, bias=False)

    def weights(self, h: Tensor, real: Tensor) -> Tensor:
        value, gate = self.project(h).tensor_split([h.shape[1]], dim=1)
        hidden = value.tanh()  # (n, units)
        if self.gated:
            hidden = hidden * gate.sigmoid()
        return softmax(self.score(hidden)[:, 0], real)  # (n,)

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


class Network(nn.Module):
    """A paper's network: `forward(instances, real)` gives its (outputs,) units, and it brings its own loss."""

    def loss(self, instances: Tensor, real: Tensor, target: Tensor) -> Tensor:
        """One number. `target` is (2,), from the task's `network_targets`."""
        raise NotImplementedError


class BagNetwork(Network):
    """DP-MINN, MI-Net, the attention networks and the embedded network."""

    def __init__(self, architecture: Architecture, pooling: nn.Module | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        widths = (architecture.features, *architecture.widths)
        self.layers = nn.ModuleList(nn.Linear(inputs, units) for inputs, units in pairwise(widths))
        self.pooling = POOLINGS[architecture.pooling](architecture) if pooling is None else pooling
        if architecture.loss != "margin":
            outputs, pooled_units = architecture.shapes()["output.weight"]
            self.output = nn.Linear(pooled_units, outputs)

    def forward(self, instances: Tensor, real: Tensor) -> Tensor:
        h = instances
        for layer in self.layers:
            h = layer(h).relu()  # (n, units)
        if self.architecture.loss == "margin":
            squared = self.pooling(h, real).square().sum() + 1e-12
            return (squared / (1 + squared) - 0.5)[None]  # the squashed vector's length, less the threshold
        if self.architecture.pooling == "best-instance":
            return self.pooling(self.output(h), real)
        return self.output(self.pooling(h, real))

    def loss(self, instances: Tensor, real: Tensor, target: Tensor) -> Tensor:
        return LOSSES[self.architecture.loss](self(instances, real), target)


class DualStream(Network):
    """DSMIL (Li et al. 2021): one stream finds the critical instance, the other attends to those that resemble it."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.instance = nn.Linear(features, 1)
        self.output = nn.Linear(features, 1)
        self.query = nn.Linear(features, QUERIES)
        self.value = nn.Linear(features, features)

    def streams(self, h: Tensor, real: Tensor) -> Tensor:
        """The two streams' logits, (2,)."""
        instance_logits = self.instance(h)[:, 0].masked_fill(~real, -torch.inf)  # (n,)
        critical_logit, critical = instance_logits.max(dim=0)
        queries = self.query(h)  # (n, QUERIES)
        # Indexing with the tensor itself would turn it into a Python number, which vmap refuses.
        critical_query = queries.index_select(0, critical[None])[0]
        agreement = queries @ critical_query / queries.shape[1] ** 0.5  # (n,)
        # The weights sum to 1, so the value layer may come after the sum, where it is cheaper.
        bag_vector = self.value(softmax(agreement, real) @ h)  # (features,)
        return torch.stack([critical_logit, self.output(bag_vector)[0]])

    def forward(self, instances: Tensor, real: Tensor) -> Tensor:
        return self.streams(instances, real).mean(dim=0, keepdim=True)

    def loss(self, instances: Tensor, real: Tensor, target: Tensor) -> Tensor:
        # Given as one output unit of two values, the streams get a loss each.
        stream_losses = LOSSES["cross-entropy"](self.streams(instances, real)[None], target)  # (2,)
        return stream_losses.mean()


def margin_loss(outputs: Tensor, target: Tensor) -> Tensor:
    """Yan et al. 2018, eq. 6."""
    length = outputs[0] + 0.5
    label = target[0]
    too_short = (POSITIVE_MARGIN - length).relu()
    too_long = (length - NEGATIVE_MARGIN).relu()
    return label * too_short**2 + (1 - label) * too_long**2


def hinge_loss(outputs: Tensor, target: Tensor) -> Tensor:
    sign = 2 * target[0] - 1
    return (1 - sign * outputs[0]).relu()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"margin": margin_loss, "hinge": hinge_loss}
LOSSES |= {task.loss_name: task.loss for task in TASKS.values()}
