"""The networks on MI-Net's layers, which differ only in their pooling and loss."""

from typing import Annotated, ClassVar, Literal

import numpy as np

from milbench.bags import Bags
from milbench.models.modules.architecture import Architecture
from milbench.models.parameters import Between, Positive
from milbench.models.specs.registry import register
from milbench.models.trainers.network_model import MINetLayers

_SHARED_TRAINING = "Trained like dpminn (Adam, its presets, no dropout), so that only the pooling and the loss differ."


class WeightedPooling(MINetLayers):
    """A network whose bag vector is a weighted sum of its instances."""

    instance_quantity: ClassVar = "attention weight"

    def _score_instances(self, bags: Bags) -> np.ndarray:
        return self._compiled_scorer(bags).instance_weights()


@register("dpminn")
class DPMINN(WeightedPooling):
    """Dynamic pooling: instances that agree with the bag's vector gain weight."""

    routing: Annotated[int, Between(1, 100)] = 3
    loss: Literal["margin", "cross-entropy"] = "margin"

    paper: ClassVar = "Yan, Wang, Guo, Fang, Liu and Huang 2018: Deep multi-instance learning with dynamic pooling"
    departures: ClassVar = (
        "The paper does not say how weight decay enters. The default, decoupled, was chosen after seeing "
        "cross-validation results; decay=l2 is the other reading. The model after the last step is scored."
    )
    tasks: ClassVar = ("binary",)

    def _link(self) -> str:
        return "share" if self.loss == "margin" else "logit"

    def _architecture(self, features: int) -> Architecture:
        return Architecture(features, self.widths, "dynamic", self.loss, routing=self.routing)


@register("minet")
class MINet(MINetLayers):
    """MI-Net: a fixed pooling of the last hidden layer."""

    pooling: Literal["max", "mean", "lse"] = "max"
    sharpness: Positive = 1.0

    paper: ClassVar = "Wang, Yan, Tang, Bai and Liu 2018: Revisiting multiple instance neural networks"
    departures: ClassVar = _SHARED_TRAINING

    def _architecture(self, features: int) -> Architecture:
        return self._pooled_by(features, self.pooling, sharpness=self.sharpness)


@register("attention")
class AttentionNetwork(WeightedPooling):
    """Attention pooling: a small network weighs each instance."""

    paper: ClassVar = "Ilse, Tomczak and Welling 2018: Attention-based deep multiple instance learning"
    departures: ClassVar = _SHARED_TRAINING
    pooling: ClassVar[str] = "attention"

    def _architecture(self, features: int) -> Architecture:
        return self._pooled_by(features, self.pooling)


@register("gated-attention")
class GatedAttentionNetwork(AttentionNetwork):
    """Attention pooling with a sigmoid gate."""

    pooling: ClassVar[str] = "gated-attention"
