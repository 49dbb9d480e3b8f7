"""Saved models of earlier releases. A migration works on the file's JSON and arrays, before any model is built.

Version 1 (0.1.0) listed every attribute of a model under its own name, and knew two classes only.
Version 2 (0.2.0) remembered its training bags by sums, under `bags` in its origin. Version 3 has `fingerprints`.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

# Where version 1 kept what version 2 states for every model. It stays as it is if an attribute is renamed.
_COMMON_IN_VERSION_1 = {
    "task": "task_",
    "classes": "classes_",
    "class_names": "class_names_",
    "features": "n_features_in_",
    "feature_names": "feature_names_",
    "scaler": "scaler_",
    "calibration": "calibration_",
    "one_per_class": "parts_",
}
_EMPTY_ARRAY = "empty"
_ABSENT_FROM_VERSION_1: dict[str, object] = {
    "task_": "binary",
    "calibration_": None,
    "parts_": [],
    # For the networks:
    "outputs_": 1,
    "anchors_": {"array": _EMPTY_ARRAY},
    # For the forests:
    "offset_": -0.5,
    "unit_": 1.0,
}


def upgrade_model(
    version: int, header: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays as the present version has them."""
    if version < 2:
        header = header | {"model": _from_version_1(header["model"])}
        arrays = arrays | {_EMPTY_ARRAY: np.empty(0)}
    return header, arrays


def _from_version_1(value: Any) -> Any:
    """Any part of the description, since a model may hold other models."""
    if isinstance(value, list):
        return [_from_version_1(item) for item in value]
    if not isinstance(value, dict) or "parts" not in value:
        return value
    parts = {name: _from_version_1(part) for name, part in value["parts"].items()}
    if value["kind"] != "model":
        return value | {"parts": parts}

    attributes = _ABSENT_FROM_VERSION_1 | parts["state"]["parts"]
    common = {field: attributes[attribute] for field, attribute in _COMMON_IN_VERSION_1.items()}
    state = {attribute.removesuffix("_"): part for attribute, part in attributes.items()}
    described = {"method": parts["name"], "parameters": parts["parameters"], "state": {"kind": "dict", "parts": state}}
    return {"kind": "fitted", "parts": described | common}


def version_2_fingerprints(bags: Iterable[np.ndarray]) -> np.ndarray:
    """They can't be migrated, since the file does not hold the bags. So new bags are summed in the same way.

    Different bags can share their sums, above all where features are 0 or 1.
    """
    digests = []
    for bag in bags:
        bits = np.nan_to_num(bag + np.float32(0)).view(np.uint32)
        by_feature = np.sort(bits.sum(axis=0, dtype=np.uint64))
        by_instance = np.sort(bits.sum(axis=1, dtype=np.uint64))
        sums = np.concatenate([by_feature, by_instance]).astype("<u8")
        digests.append(hashlib.sha256(sums.data).digest()[:8])
    return np.frombuffer(b"".join(digests), "<u8")
