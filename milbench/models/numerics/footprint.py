"""How much memory bags take, and the refusal of a fit that would not have enough."""

from milbench.bags import Bags, is_sparse, is_streamed
from milbench.errors import WorkError
from milbench.matrices import stored_values
from milbench.memory import available_memory
from milbench.models.contract import EstimatesMemory, offers


def data_bytes(bags: Bags) -> float:
    if is_sparse(bags):
        return 3.0 * stored_values(bags.instances).nbytes  # the values, and room for their indices
    return dense_bytes(bags)


def dense_bytes(bags: Bags) -> float:
    return 4.0 * bags.n_instances * bags.n_features


def resident_bytes(bags: Bags) -> float:
    """The data that a model which takes a bag at a time holds in memory."""
    return 4.0 * float(bags.sizes.max()) * bags.n_features if is_streamed(bags) else data_bytes(bags)


def memory_needed(model: object, bags: Bags) -> float:
    return model.estimate_memory(bags) if offers(model, EstimatesMemory) else 5 * resident_bytes(bags)


def check_memory(model: object, bags: Bags) -> None:
    needed = memory_needed(model, bags)
    free = available_memory()
    if needed > free:
        raise WorkError(
            f"A fit would need about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. "
            "dpminn fits: it works on one bag at a time."
        )
