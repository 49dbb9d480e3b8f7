"""Telling that two bags hold the same instances, without keeping both."""

import hashlib

import numpy as np

from milbench.bags import Bags


def fingerprint(bag: np.ndarray) -> int:
    """64 bits that depend on the bag's instances, but not on their order. Saved models hold these values."""
    # Equal values get equal bytes: adding 0 makes -0.0 into 0.0, and every NaN becomes the same one.
    values = np.ascontiguousarray(bag + np.float32(0), "<f4")
    values[np.isnan(values)] = np.nan
    instance_digests = sorted(hashlib.sha1(instance).digest() for instance in values)
    digest = hashlib.sha1(b"".join(instance_digests)).digest()
    return int.from_bytes(digest[:8], "little")


def fingerprints(bags: Bags) -> np.ndarray:
    return np.array([fingerprint(bag) for bag in bags], np.uint64)
