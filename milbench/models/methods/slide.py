"""Today's slide-level models: plain modules from `modules`, behind the trainer that users' modules get."""

from importlib import import_module
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from milbench.errors import InputError
from milbench.models.parameters import Between
from milbench.models.specs.registry import register
from milbench.models.trainers.module_model import ModuleModel

if TYPE_CHECKING:
    from torch import nn

Width = Annotated[int, Between(1, 8192)]
Few = Annotated[int, Between(1, 1024)]
FewOrNone = Annotated[int, Between(0, 1024)]
Dropout = Annotated[float, Between(0, 0.99)]
GROUPS = ("all", "slide")


class SlideModel(ModuleModel):
    """Its own parameters go to the module's constructor."""

    module: ClassVar[str]  # by name, so that listing the models imports no torch
    instance_quantity: ClassVar = "attention weight"

    def _construct(self, in_features: int, out_features: int) -> "nn.Module":
        file, name = self.module.split(".")
        module_class = getattr(import_module(f"milbench.models.modules.{file}"), name)
        of_training = ModuleModel.declared_defaults()
        own = {key: value for key, value in self.get_params().items() if key not in of_training}
        return module_class(in_features, out_features, **own)


@register("abmil", GROUPS)
class ABMIL(SlideModel):
    """Gated attention over one dense layer, at the size that is usual for slides."""

    hidden: Width = 256
    attention: Width = 128
    dropout: Dropout = 0.25

    module: ClassVar = "abmil.ABMIL"
    paper: ClassVar = "Ilse, Tomczak and Welling 2018: Attention-based deep multiple instance learning"
    departures: ClassVar = "One dense layer with dropout stands for the paper's feature extractors."


@register("clam", GROUPS)
class CLAM(SlideModel):
    """Gated attention, with a loss that clusters the most and the least attended instances."""

    hidden: Width = 512
    attention: Width = 256
    dropout: Dropout = 0.25
    top_k: FewOrNone = 8
    bag_weight: Annotated[float, Between(0.01, 1)] = 0.7
    subtyping: Literal[False, True] = False

    module: ClassVar[str] = "clam.CLAM"
    paper: ClassVar = (
        "Lu et al. 2021: Data-efficient and weakly supervised computational pathology on whole-slide images"
    )
    departures: ClassVar[str] = (
        "Tasks without classes leave out the clustering loss. A small bag labels half of its instances at each end."
    )


@register("clam-mb", GROUPS)
class CLAMMultiBranch(CLAM):
    """CLAM with one attention branch per class."""

    module: ClassVar = "clam.CLAMMultiBranch"
    departures: ClassVar = (
        CLAM.departures + " A single output is the difference of two branches, and survival has one branch per bin."
    )


@register("transmil", GROUPS)
class TransMIL(SlideModel):
    """Two layers of self-attention, with a convolutional position encoding between them."""

    hidden: Width = 512
    heads: Few = 8
    landmarks: Width = 256
    dropout: Dropout = 0.1

    module: ClassVar = "transmil.TransMIL"
    paper: ClassVar = "Shao et al. 2021: TransMIL, transformer based correlated multiple instance learning"
    departures: ClassVar = (
        "Attention is exact for short bags, and Nystrom's approximation for long ones. The position encoding makes a "
        "bag's score depend on the order of its instances."
    )
    order_matters: ClassVar = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.hidden % self.heads:
            raise InputError(f"hidden must be a multiple of heads ({self.heads}), not {self.hidden}.")


@register("dtfd", GROUPS)
class DTFD(SlideModel):
    """Two tiers of attention: within pseudo-bags, then over them."""

    hidden: Width = 512
    attention: Width = 128
    pseudo_bags: Few = 4

    module: ClassVar = "dtfd.DTFD"
    paper: ClassVar = "Zhang et al. 2022: DTFD-MIL, double-tier feature distillation multiple instance learning"
    departures: ClassVar = (
        "Only aggregated feature selection is offered. For a prediction, instances are dealt into pseudo-bags by their "
        "attention rank. One optimiser serves both tiers, without clipping."
    )


@register("acmil", GROUPS)
class ACMIL(SlideModel):
    """Several attention branches, kept apart by a diversity loss and by masking their top instances."""

    hidden: Width = 256
    attention: Width = 128
    branches: Few = 5
    top_k: FewOrNone = 10
    mask_rate: Annotated[float, Between(0, 1)] = 0.6

    module: ClassVar = "acmil.ACMIL"
    paper: ClassVar = "Zhang et al. 2024: Attention-challenging multiple instance learning"
    departures: ClassVar = "A fixed share of the top instances is masked, as in the authors' code. One always stays."
