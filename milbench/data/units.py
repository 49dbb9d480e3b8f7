"""A patient is the unit of a figure and of its interval. A group is whatever folds keep together."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from milbench.bags import Bags, notes_of
from milbench.notes import Note

UNKNOWN = ""  # among `Bags.patients`, that of a bag whose cell is blank


@dataclass(frozen=True)
class PatientsNote(Note):
    """It says how the patients were understood. Where the bags have none, its column holds the bags' own ids."""

    column: str = ""


def patient_column_of(bags: Bags) -> str:
    return next((note.column for note in notes_of(bags) if isinstance(note, PatientsNote)), "")


def patients_of(bags: Bags) -> np.ndarray | None:
    """Where nothing else names the patients, the groups stand for them, unless those are known to be sites."""
    if bags.patients is not None:
        return with_unknown_apart(bags.patients)
    if bags.sites is not None and np.array_equal(bags.groups, bags.sites):
        return None
    return bags.groups


def with_unknown_apart(patients: np.ndarray) -> np.ndarray:
    """Each bag without a patient counts as one of its own."""
    if UNKNOWN not in patients:
        return patients
    return np.array([name or f"(unknown, bag {number})" for number, name in enumerate(patients.tolist(), 1)])


def groups_of(bags: Bags) -> np.ndarray | None:
    """What folds keep together. Groups that share a patient count as one, or that patient could be on both sides."""
    if bags.groups is None or bags.patients is None:
        return bags.groups
    return linked(bags.groups, with_unknown_apart(bags.patients))


def linked(groups: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each bag's group, where those that share a member all take the name of the first of them."""
    names, group_numbers = np.unique(groups, return_inverse=True)
    _, member_numbers = np.unique(members, return_inverse=True)
    nodes = len(names) + member_numbers.max() + 1  # the groups, and then the members
    edges = (group_numbers, len(names) + member_numbers)
    graph = sparse.csr_array((np.ones(len(groups)), edges), shape=(nodes, nodes))
    _, components = sparse.csgraph.connected_components(graph, directed=False)
    _, first_groups = np.unique(components[: len(names)], return_index=True)
    return names[first_groups[components[group_numbers]]]


def numbered(names: np.ndarray | None) -> np.ndarray | None:
    """A number per bag, in place of the name of its patient or group."""
    return None if names is None else np.unique(names, return_inverse=True)[1]
