"""Telling that two bags hold the same instances, without keeping both."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milbench.bags import Bags


class Slide(NamedTuple):
    name: str
    size: int
    bag: int
    rows: slice | np.ndarray  # within its bag


def ids_or_numbers(bags: Bags) -> list[str]:
    if bags.ids is None:
        return [str(number) for number in range(1, len(bags) + 1)]
    return bags.ids.tolist()


def slides_of(bags: Bags) -> Iterator[Slide]:
    """A bag that was not merged is one slide."""
    offsets = bags.offsets
    ids = ids_or_numbers(bags)
    for bag, size in enumerate(bags.sizes.tolist()):
        if bags.slides is None or bags.slide_names is None:
            yield Slide(ids[bag], size, bag, slice(None))
            continue
        codes = bags.slides[offsets[bag] : offsets[bag + 1]]
        distinct, counts = np.unique(codes, return_counts=True)
        for code, count in zip(distinct, counts, strict=True):
            yield Slide(bags.slide_names[code], int(count), bag, codes == code)


def fingerprint(bag: np.ndarray) -> int:
    """64 bits that depend on the bag's instances, but not on their order. Saved models hold these values."""
    # Equal values get equal bytes: adding 0 makes -0.0 into 0.0, and every NaN becomes the same one.
    values = np.ascontiguousarray(bag + np.float32(0), "<f4")
    values[np.isnan(values)] = np.nan
    instance_digests = sorted(hashlib.sha1(instance).digest() for instance in values)
    digest = hashlib.sha1(b"".join(instance_digests)).digest()
    return int.from_bytes(digest[:8], "little")
