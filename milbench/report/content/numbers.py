"""How figures are written."""

import math
from collections.abc import Iterable

MISSING = "-"
USUAL_DECIMALS = 3


def number(value: float | None, decimals: int = USUAL_DECIMALS) -> str:
    if value is None or math.isnan(value):
        return MISSING
    return f"{value:.{decimals}f}"


def decimals_for(values: Iterable[float | None]) -> int:
    """More than three where the targets' unit makes every figure tiny."""
    sizes = [abs(value) for value in values if value is not None and math.isfinite(value)]
    largest = max(sizes, default=0)
    # Anything smaller is the rounding error of a zero.
    if 1e-13 < largest < 0.01:
        return 2 - math.floor(math.log10(largest))
    return USUAL_DECIMALS


def p_value(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}"
