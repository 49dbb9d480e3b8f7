"""Which bags the ids in a split file stand for. They may name bags, slides that were merged, or patients."""

import re

import numpy as np

from milbench.bags import Bags
from milbench.errors import InputError, some
from milbench.spelling import id_key, slide_key
from milbench.text import inert

Places = dict[str, list[int]]


def find_bags(names: list[str], kind: str | None, bags: Bags) -> Places:
    """`kind` is what the file's header calls the ids, if it does: bags, slides or patients."""
    as_bags = _by_name(names, {name: place for place, name in enumerate(bags.ids.tolist())})
    slides = _owners_of_slides(bags)
    readings = {
        "bags": as_bags,
        "slides": _by_name(names, slides) if slides else as_bags,
        "patients": _by_patient(names, bags),
    }
    # Where slides and patients are both numbered, one id has two meanings, and the file as a whole must decide.
    ambiguous = [name for name in names if _count_meanings(name, readings) > 1]
    if not ambiguous:
        found = readings["patients"] | readings["slides"] | readings["bags"]
    elif kind and readings[kind]:
        found = readings[kind]
    else:
        found = _fullest(readings, ambiguous[0])
    return {name: found.get(name, []) for name in names}


def _count_meanings(name: str, readings: dict[str, Places]) -> int:
    return len({tuple(found[name]) for found in readings.values() if name in found})


def _fullest(readings: dict[str, Places], example: str) -> Places:
    fullest = max(readings.values(), key=len)
    if any(len(found) == len(fullest) and found != fullest for found in readings.values()):
        raise InputError(
            f"ids such as {example} could name either slides or patients. Give one row per id, under the header "
            "slide_id or case_id, with its role beside it."
        )
    return fullest


def _owners_of_slides(bags: Bags) -> dict[str, int]:
    if bags.slides is None or bags.slide_names is None:
        return {}
    slides, first_rows = np.unique(bags.slides, return_index=True)
    owners = np.searchsorted(bags.offsets, first_rows, side="right") - 1
    return {bags.slide_names[slide]: int(bag) for slide, bag in zip(slides, owners, strict=True)}


def _by_name(names: list[str], known: dict[str, int]) -> Places:
    """Each name's one bag, as it is spelt or else whatever its folder and ending."""
    exact = {inert(name): place for name, place in known.items()} | known
    by_key: dict[str, dict[str, int]] = {}
    for name, place in known.items():
        by_key.setdefault(slide_key(name), {})[name] = place
    found = {}
    for name in names:
        # A whole id may have an ending that `slide_key` does not know; pandas writes 7 as 7.0 in a column with gaps.
        without_ending = re.sub(r"\.([a-z]{2,8}|0)$", "", name)
        spellings = [text for text in (name, without_ending) if text in exact]
        if spellings:
            found[name] = [exact[spellings[0]]]
        elif slide_key(name) in by_key:
            alike = by_key[slide_key(name)]
            if len(set(alike.values())) > 1:
                raise InputError(f"{name} could be any of the bags {some(alike)}. Give the whole id.")
            found[name] = [next(iter(alike.values()))]
    return found


def _by_patient(names: list[str], bags: Bags) -> Places:
    known: Places = {}
    for place, patient in enumerate([] if bags.patients is None else bags.patients.tolist()):
        known.setdefault(id_key(patient), []).append(place)
    return {name: known[id_key(name)] for name in names if id_key(name) in known}
