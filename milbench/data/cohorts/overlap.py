"""Refusing an external cohort that shares slides, patients or groups with the training cohort."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milbench.bags import Bags
from milbench.data.checks.fingerprints import fingerprint
from milbench.errors import InputError, some
from milbench.spelling import id_key, slide_key, tcga_patient

_REMEDY = "An external cohort shares none with the training cohort: list them in one only."


class _Slide(NamedTuple):
    name: str
    size: int
    bag: int
    rows: slice | np.ndarray  # within its bag


def refuse_overlap(train: Bags, test: Bags, both: str) -> None:
    """`both` names the two cohorts in a message."""
    for what, names_in in (("Slides", _slide_names), ("Patients", _patient_names), ("Groups", _group_names)):
        known = names_in(train)
        shared = [name for key, name in names_in(test).items() if key in known]
        if shared:
            raise InputError(
                f"{what} in both {both} ({len(shared):,}): {some(shared, 10)}. {_REMEDY} If they only share their "
                "names, give one cohort's a prefix."
            )
    # Only slides of one size can be equal, which spares reading nearly all of a large cohort.
    sizes = {slide.size for slide in _slides(train)} & {slide.size for slide in _slides(test)}
    trained = dict(_fingerprints(train, sizes))
    copies = [f"{name} is {trained[key]}" for key, name in _fingerprints(test, sizes) if key in trained]
    if copies:
        raise InputError(f"Slides with identical features in both {both} ({len(copies):,}): {some(copies)}. {_REMEDY}")


def ids_or_numbers(bags: Bags) -> list[str]:
    if bags.ids is None:
        return [str(number) for number in range(1, len(bags) + 1)]
    return bags.ids.tolist()


def _slide_names(bags: Bags) -> dict[str, str]:
    """By the spelling under which they are compared, as are patients and groups."""
    names = bags.slide_names or ids_or_numbers(bags)
    if _are_row_numbers(names):
        return {}
    return {slide_key(name): name for name in names}


def _are_row_numbers(names: list[str]) -> bool:
    from_zero = {str(row) for row in range(len(names))}
    from_one = {str(row + 1) for row in range(len(names))}
    return set(names) in (from_zero, from_one)


def _patient_names(bags: Bags) -> dict[str, str]:
    """From the patient column, the ids of merged bags and TCGA's barcodes."""
    ids = [] if bags.ids is None else bags.ids.tolist()
    barcodes = [tcga_patient(name) for name in ids + (bags.slide_names or [])]
    names = [barcode for barcode in barcodes if barcode]
    if bags.patients is not None:
        names += bags.patients.tolist()
    elif bags.slide_names:
        names += ids
    return {id_key(name): name for name in names}


def _group_names(bags: Bags) -> dict[str, str]:
    if bags.groups is None:
        return {}
    return {id_key(name): name for name in bags.groups.tolist()}


def _slides(bags: Bags) -> Iterator[_Slide]:
    """A bag that was not merged is one slide."""
    offsets = bags.offsets
    ids = ids_or_numbers(bags)
    for bag, size in enumerate(bags.sizes.tolist()):
        if bags.slides is None or bags.slide_names is None:
            yield _Slide(ids[bag], size, bag, slice(None))
            continue
        codes = bags.slides[offsets[bag] : offsets[bag + 1]]
        distinct, counts = np.unique(codes, return_counts=True)
        for code, count in zip(distinct, counts, strict=True):
            yield _Slide(bags.slide_names[code], int(count), bag, codes == code)


def _fingerprints(bags: Bags, sizes: set[int]) -> Iterator[tuple[int, str]]:
    for slide in _slides(bags):
        if slide.size in sizes:
            yield fingerprint(bags[slide.bag][slide.rows]), slide.name
