"""Reference results of earlier versions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from milbench.formats.results import with_identities


def upgrade_description(description: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 3:
        return description | {"cells": [with_identities(record) for record in description["cells"]]}
    return description


def first_version_scores(arrays: Mapping[str, np.ndarray], version: int) -> list[np.ndarray] | None:
    """Version 1 held the signed ranks of all its finished cells in one array, and left the folds to be made again."""
    return list(arrays["scores"]) if version == 1 else None
