"""What two cohorts share: slides, patients or groups. An external cohort that shares any is refused."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from milbench.bags import Bags
from milbench.data.checks.fingerprints import fingerprint, ids_or_numbers, slides_of
from milbench.data.units import UNKNOWN, patient_column_of
from milbench.errors import InputError, some
from milbench.notes import Note, warning
from milbench.spelling import id_key, slide_key, tcga_patient

_REMEDY = (
    "An external cohort shares none with the training cohort. Leave them out with --where, which applies to each "
    "cohort that has its columns."
)

Names = dict[str, str]  # by the spelling under which they are compared


def names_in(bags: Bags) -> dict[str, Names]:
    """By kind. TCGA's barcodes are apart from other patients, since they mean the same person in every cohort."""
    ids = [] if bags.ids is None else bags.ids.tolist()
    slides = bags.slide_names or ids_or_numbers(bags)
    patients = _patients(bags)
    barcodes = filter(None, map(tcga_patient, [*ids, *slides, *patients]))
    groups = [] if bags.groups is None else bags.groups.tolist()
    return {
        "slides": {} if _are_row_numbers(slides) else {slide_key(name): name for name in slides},
        "patients": {id_key(name): name for name in patients},
        "barcodes": {id_key(name): name for name in barcodes},
        "groups": {id_key(name): name for name in groups},
    }


def shared_names(
    known: Mapping[str, Collection[Any]], new: Mapping[str, Names], spell: Callable[[str], object] = str
) -> dict[str, list[str]]:
    """By kind, the `new` names that are `known`. Those are held as `spell` makes them."""

    def among(kind: str, known_kind: str) -> list[str]:
        keys = set(known[known_kind])
        return [name for key, name in new[kind].items() if spell(key) in keys]

    shared = {kind: among(kind, kind) for kind in new}
    # Where a cohort names no patients, its groups stand for them.
    if not len(known["patients"]):
        shared["patients"] = among("patients", "groups")
    elif not new["patients"]:
        shared["patients"] = among("groups", "patients")
    return shared


def check_overlap(train: Bags, test: Bags, train_name: str, test_name: str, separate_ids: bool) -> list[Note]:
    """Refuses what the cohorts share. The warnings say what could not be compared, or was let through."""
    both = f"{train_name} and {test_name}"
    ours = names_in(train)
    theirs = names_in(test)
    shared = shared_names(ours, theirs)
    notes = []
    for kind in ("slides", "barcodes", "patients", "groups"):
        names = shared[kind]
        if not names:
            continue
        what = "Patients" if kind == "barcodes" else kind.capitalize()
        found = f"{what} in both {both} ({len(names):,}): {some(names, 10)}."
        if kind == "barcodes":
            raise InputError(f"{found} {_REMEDY}")
        if not separate_ids:
            raise InputError(f"{found} {_REMEDY} If different {kind} only share their names, use --separate-ids.")
        if kind != "groups" or names != shared["patients"]:
            text = (
                f"{len(names):,} names of {kind} are in both cohorts, and --separate-ids takes them for different ones."
            )
            notes.append(warning(text))
    _refuse_copies(train, test, both)

    if not any(ours[kind] and theirs[kind] for kind in ("patients", "barcodes")):
        notes += _patients_not_compared(ours, theirs, train_name, test_name)
    return notes


def _patients_not_compared(ours: dict[str, Names], theirs: dict[str, Names], train: str, test: str) -> list[Note]:
    if not any(names["patients"] or names["barcodes"] for names in (ours, theirs)):
        if ours["groups"] and theirs["groups"]:
            return []
        return [Note("Neither cohort names its patients, so only their slides are compared.")]
    lacking = test
    sheets = "--test-labels"
    if not ours["patients"] and (theirs["patients"] or theirs["barcodes"]):
        lacking = train
        sheets = "--labels"
    text = (
        f"{lacking} has no column of patients, so the cohorts may share some, which would flatter every figure. "
        f"Name the column with --patient-column, or add a sheet of each slide's patient with another {sheets}."
    )
    return [warning(text)]


def _refuse_copies(train: Bags, test: Bags, both: str) -> None:
    # Only slides of one size can be equal, which spares reading nearly all of a large cohort.
    sizes = {slide.size for slide in slides_of(train)} & {slide.size for slide in slides_of(test)}
    trained = dict(_fingerprints(train, sizes))
    copies = [f"{name} is {trained[key]}" for key, name in _fingerprints(test, sizes) if key in trained]
    if copies:
        raise InputError(f"Slides with identical features in both {both} ({len(copies):,}): {some(copies)}. {_REMEDY}")


def _fingerprints(bags: Bags, sizes: set[int]) -> list[tuple[int, str]]:
    slides = [slide for slide in slides_of(bags) if slide.size in sizes]
    return [(fingerprint(bags[slide.bag][slide.rows]), slide.name) for slide in slides]


def _are_row_numbers(names: list[str]) -> bool:
    from_zero = {str(row) for row in range(len(names))}
    from_one = {str(row + 1) for row in range(len(names))}
    return set(names) in (from_zero, from_one)


def _patients(bags: Bags) -> list[str]:
    """From the patient column. Without one, the ids of bags that were merged, or that a sheet calls patients."""
    if bags.patients is not None:
        return [name for name in bags.patients.tolist() if name != UNKNOWN]
    if bags.slide_names or patient_column_of(bags):
        return ids_or_numbers(bags)
    return []
