"""Bags: one instance matrix, cut into bags by offsets."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from scipy import sparse

from milbench.notes import Note, as_note

Matrix: TypeAlias = Any  # a 2-D float32 ndarray or a CSR array

SPARSE_DENSITY = 0.1
# A memory-mapped matrix above this size is read one bag at a time, and never copied.
STREAMED_BYTES = 2**28

PER_BAG = ("labels", "ids", "groups", "patients", "sites")
PER_INSTANCE = ("instance_labels", "coords", "slides")


class Bags:
    """A sequence of bags. `bags[i]` is a dense 2-D array; `bags[indices]` is a `Bags`.

    Bag i is rows `offsets[i]:offsets[i + 1]` of `instances`. `labels`, `ids`, `groups` (what folds keep together),
    `patients` and `sites` have one entry per bag; `instance_labels`, `coords` and `slides` have one per instance. Where
    a bag was merged from several files, `slides` has each instance's place in `slide_names`. `task` names the kind of
    target: `labels` are then places in `class_names` (for two classes, negative and positive), numbers, or records of
    `event` and `time`. `known_labels` lists the distinct label texts that were read, and `notes` says how a file was
    understood. All of these may be None.
    """

    def __init__(
        self,
        instances: Matrix,
        offsets: Sequence[int] | np.ndarray,
        labels: Any = None,
        ids: Any = None,
        *,
        groups: Any = None,
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        instance_labels: np.ndarray | None = None,
        coords: np.ndarray | None = None,
        notes: Sequence[str | Note] = (),
        slides: np.ndarray | None = None,
        slide_names: Sequence[str] | None = None,
        patients: Any = None,
        known_labels: Sequence[str] | None = None,
        task: str | None = None,
        sites: Any = None,
    ) -> None:
        self._matrix = as_matrix(instances)
        self._convert: Callable[[Matrix], Matrix] | None = None
        self._summaries: dict[Any, Any] = {}  # shared with every subset
        offsets = np.asarray(offsets, dtype=np.int64)
        self._starts, self.sizes = offsets[:-1], np.diff(offsets)
        if len(offsets) < 2 or offsets[0] != 0 or offsets[-1] != self._matrix.shape[0]:
            raise ValueError("There must be at least one bag, with offsets from 0 to the number of instances.")
        self.labels: Any = None if labels is None else np.asarray(labels)
        self.ids: Any = None if ids is None else np.asarray(ids, dtype=str)
        self.groups: Any = None if groups is None else np.asarray(groups, dtype=str)
        self.patients: Any = None if patients is None else np.asarray(patients, dtype=str)
        self.sites: Any = None if sites is None else np.asarray(sites, dtype=str)
        for name in PER_BAG:
            if (values := getattr(self, name)) is not None and values.shape != self.sizes.shape:
                raise ValueError(f"There are {len(self)} bags, but {name} has shape {values.shape}.")
        if self.sizes.min() < 1:
            empty = int(self.sizes.argmin())
            raise ValueError(f"Bag {empty if ids is None else list(ids)[empty]} is empty. Remove it.")
        self.feature_names = None if feature_names is None else list(feature_names)
        self.class_names = None if class_names is None else list(class_names)
        self.instance_labels, self.coords = instance_labels, coords
        self.notes = notes
        self.slides, self.slide_names = slides, None if slide_names is None else list(slide_names)
        self.known_labels = None if known_labels is None else list(known_labels)
        self.task = task

    @classmethod
    def from_arrays(cls, arrays: Iterable[Any], labels: Any = None, ids: Any = None, **details: Any) -> Bags:
        """Build from a 2-D array, sparse matrix or DataFrame per bag."""
        arrays = list(arrays)
        if not arrays:
            raise ValueError("There are no bags.")
        columns = getattr(arrays[0], "columns", None)
        matrices: list[Matrix] = []
        for name, bag in zip(range(len(arrays)) if ids is None else ids, arrays, strict=True):
            try:
                if columns is not None and hasattr(bag, "columns"):
                    if set(bag.columns) != set(columns) or not bag.columns.is_unique:
                        raise ValueError("its column names are repeated, or differ from the first bag's.")
                    bag = bag[columns]
                matrices.append(as_matrix(bag))
            except (ValueError, TypeError) as error:
                raise ValueError(f"Bag {name}: {error}") from error
            if (width := matrices[-1].shape[1]) != matrices[0].shape[1]:
                raise ValueError(
                    f"Bag {name} has {width} features, the first bag {matrices[0].shape[1]}. Give all the same width."
                )
        if columns is not None:
            details.setdefault("feature_names", [str(column) for column in columns])
        return cls(stack(matrices), offsets_of([bag.shape[0] for bag in matrices]), labels, ids, **details)

    @property
    def notes(self) -> list[str]:
        return [str(note) for note in self._notes]

    @notes.setter
    def notes(self, notes: Sequence[str | Note]) -> None:
        self._notes = [as_note(note) for note in notes]

    @property
    def n_features(self) -> int:
        return int(self._matrix.shape[1])

    @property
    def n_instances(self) -> int:
        return int(self.sizes.sum())

    @property
    def offsets(self) -> np.ndarray:
        return offsets_of(self.sizes)

    @property
    def instances(self) -> Matrix:
        """Every instance, one per row, bag after bag: float32, dense or CSR."""
        matrix = self._matrix if _is_whole(self) else self._matrix[_ranges(self._starts, self.sizes)]
        return self._convert(matrix) if self._convert else matrix

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, key: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | np.ndarray) -> Bags: ...
    def __getitem__(self, key: Any) -> np.ndarray | Bags:
        if isinstance(key, int | np.integer):
            bag = dense(self._matrix[self._starts[key] : self._starts[key] + self.sizes[key]])
            return dense(self._convert(bag)) if self._convert else bag
        subset = copy.copy(self)
        for name in ("_starts", "sizes", *PER_BAG):
            if (values := getattr(self, name)) is not None:
                setattr(subset, name, values[key])
        rows = _ranges(self.offsets[:-1][key], subset.sizes)
        for name in PER_INSTANCE:
            if (values := getattr(self, name)) is not None:
                setattr(subset, name, values[rows])
        if not is_streamed(self):
            subset._matrix, subset._starts = self._matrix[rows], subset.offsets[:-1]
        return subset

    def __repr__(self) -> str:
        return f"<Bags: {len(self)} bags, {self.n_instances} instances, {self.n_features} features>"


def as_bags(bags: Any) -> Bags:
    return bags if isinstance(bags, Bags) else Bags.from_arrays(bags)


def notes_of(bags: Bags) -> list[Note]:
    return list(bags._notes)


def as_matrix(values: Any) -> Matrix:
    if not sparse.issparse(values) and not isinstance(values, np.memmap):
        values = np.asarray(values)
    if values.ndim != 2 or values.shape[1] == 0:
        raise ValueError(f"expected a 2-D array with one row per instance, but its shape is {values.shape}.")
    if values.dtype.kind == "c":
        raise ValueError("complex numbers are not supported.")
    with np.errstate(over="ignore"):  # what overflows is refused later, where its place can be named
        if not sparse.issparse(values):
            return values.astype(np.float32, order="C", copy=False)
        return sparse.csr_array(values, dtype=np.float32)


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def stack(matrices: Sequence[Matrix]) -> Matrix:
    if any(sparse.issparse(matrix) for matrix in matrices):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.concatenate(matrices)


def stored_values(matrix: Matrix) -> np.ndarray:
    return matrix.data if sparse.issparse(matrix) else matrix


def compact(matrix: Matrix) -> Matrix:
    """CSR if at least 90% of the values are zero, otherwise dense: the same numbers always get the same form."""
    if np.count_nonzero(stored_values(matrix)) > SPARSE_DENSITY * matrix.shape[0] * matrix.shape[1]:
        return dense(matrix)
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def offsets_of(sizes: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def is_streamed(bags: Bags) -> bool:
    return isinstance(bags._matrix, np.memmap) and bags._matrix.nbytes > STREAMED_BYTES


def whole_map(bags: Bags) -> np.memmap | None:
    """The memory map behind streamed bags, if they are all of it, in order and unconverted."""
    return bags._matrix if is_streamed(bags) and _is_whole(bags) and bags._convert is None else None


def is_sparse(bags: Bags) -> bool:
    return bool(sparse.issparse(bags._matrix))


def pieces(bags: Bags) -> Iterator[Matrix]:
    """The instances in pieces that fit in memory: all at once, or one bag at a time."""
    return iter(bags) if is_streamed(bags) else iter([bags.instances])


def piece_summaries(bags: Bags, summarise: Callable[[Matrix], Any]) -> list[Any]:
    """A summary of each of the `pieces`. A streamed bag is read for it once, however many folds it is part of."""
    if not is_streamed(bags) or bags._convert:
        return [summarise(piece) for piece in pieces(bags)]
    keys = [(summarise, start) for start in bags._starts.tolist()]
    for index, key in enumerate(keys):
        if key not in bags._summaries:
            bags._summaries[key] = summarise(bags[index])
    return [bags._summaries[key] for key in keys]


def mapped(bags: Bags, convert: Callable[[Matrix], Matrix]) -> Bags:
    """The bags with `convert` applied to their instances. It must keep the shape. Streamed bags apply it when read."""
    result = copy.copy(bags)
    if not is_streamed(bags):
        result._matrix = convert(bags.instances)
    else:
        earlier = bags._convert
        result._convert = convert if earlier is None else lambda matrix: convert(dense(earlier(matrix)))
    return result


def anonymous(bags: Bags) -> Bags:
    """The instances and their coordinates, without anything that could tell a bag's class."""
    result = copy.copy(bags)
    result.labels = result.ids = result.groups = result.instance_labels = result.slides = result.slide_names = None
    result.patients = result.sites = result.known_labels = None
    result.notes = []
    return result


def content_hash(bags: Bags) -> str:
    """A digest of the instances, the bag sizes and the labels."""
    labels = np.empty(0, int) if bags.labels is None else bags.labels
    digest = hashlib.sha256(np.concatenate([[bags.n_features], bags.sizes]).astype("<i8").data)
    if labels.dtype.kind in "biu":
        digest.update(labels.astype("<i8").data)
    else:
        digest.update(repr(labels.tolist()).encode())
    for piece in pieces(bags):
        if sparse.issparse(piece):
            digest.update(np.concatenate([piece.indptr, piece.indices]).astype("<i8").data)
        digest.update(np.ascontiguousarray(stored_values(piece)).data)
    return digest.hexdigest()


def coordinates_hash(bags: Bags) -> str:
    """Apart from the content's digest, because most models never see coordinates."""
    return "" if bags.coords is None else hashlib.sha256(np.ascontiguousarray(bags.coords, "<f8").data).hexdigest()


def _is_whole(bags: Bags) -> bool:
    return bool(bags.n_instances == bags._matrix.shape[0] and np.array_equal(bags._starts, bags.offsets[:-1]))


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.repeat(starts - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())
