"""Bags: one instance matrix, cut into bags by offsets."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from milbench.matrices import Matrix, as_matrix, dense, stack, stored_values
from milbench.notes import Note, as_note, as_note_text

UNLABELLED = -1  # among the instance labels
# A memory-mapped matrix above this size, counted as float32, is read one bag at a time, and never copied.
STREAMED_BYTES = 2**28


class Field(NamedTuple):
    name: str
    per: Literal["bag", "instance", "dataset"]
    is_shown_to_models: bool = False  # only if it cannot tell one bag's target from another's


# What `Bags` holds beside its instances and notes. Subsets, copies, the cache file and `anonymous` all follow this.
FIELDS = (
    Field("labels", "bag"),
    Field("ids", "bag"),
    Field("groups", "bag"),
    Field("patients", "bag"),
    Field("sites", "bag"),
    Field("instance_labels", "instance"),
    Field("coords", "instance", is_shown_to_models=True),
    Field("slides", "instance"),
    Field("class_names", "dataset", is_shown_to_models=True),
    Field("feature_names", "dataset", is_shown_to_models=True),
    Field("slide_names", "dataset"),
    Field("known_labels", "dataset"),
    Field("task", "dataset", is_shown_to_models=True),
)
PER_BAG = tuple(field.name for field in FIELDS if field.per == "bag")
PER_INSTANCE = tuple(field.name for field in FIELDS if field.per == "instance")
DETAILS = tuple(field.name for field in FIELDS if field.per == "dataset")


class Bags:
    """A sequence of bags. `bags[i]` is a dense 2-D array; `bags[indices]` is a `Bags`.

    Each parameter is also an attribute, and all but the first two may be left out. `sizes` has each bag's number of
    instances.

    Parameters
    ----------
    instances : array or sparse matrix of shape (n_instances, n_features)
        Every instance, bag after bag. It is handed out as float32.
    offsets : array of shape (n_bags + 1,)
        Bag i is rows `offsets[i]:offsets[i + 1]` of `instances`. No bag may be empty.
    labels : array of shape (n_bags,)
        The targets. With a `task`, they are places in `class_names`, numbers, or records of `event` and `time`.
    ids : array of shape (n_bags,)
        Each bag's name.
    groups : array of shape (n_bags,)
        What folds keep together.
    feature_names : list of str
        The name of each column of `instances`.
    class_names : list of str
        The name of each class; for two classes, the negative and then the positive one.
    instance_labels : array of shape (n_instances,)
        Each instance's own label, or -1 where it is not known. No model sees it.
    coords : array of shape (n_instances, 2)
        Each instance's x and y.
    notes : list of str
        How the data was understood. A warning begins with "Warning: ".
    slides : array of shape (n_instances,)
        Where bags were merged from several slides, each instance's place in `slide_names`.
    slide_names : list of str
        The names of those slides.
    patients : array of shape (n_bags,)
        Each bag's patient.
    known_labels : list of str
        The distinct labels that were read, before any were merged into one class.
    task : str
        The kind of target: "binary", "multiclass", "regression" or "survival".
    sites : array of shape (n_bags,)
        Each bag's site, such as its hospital.

    Examples
    --------
    >>> from milbench import Bags
    >>> bags = Bags([[1, 2], [3, 4], [5, 6]], offsets=[0, 2, 3], labels=[0, 1], ids=["a", "b"])
    >>> bags
    <Bags: 2 bags, 3 instances, 2 features>
    >>> bags[1].tolist()
    [[5.0, 6.0]]
    >>> bags[bags.labels == 1].ids.tolist()
    ['b']
    """

    def __init__(
        self,
        instances: Matrix,
        offsets: Sequence[int] | np.ndarray,
        labels: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        instance_labels: np.ndarray | None = None,
        coords: np.ndarray | None = None,
        notes: Sequence[str | Note] = (),
        slides: np.ndarray | None = None,
        slide_names: Sequence[str] | None = None,
        patients: ArrayLike | None = None,
        known_labels: Sequence[str] | None = None,
        task: str | None = None,
        sites: ArrayLike | None = None,
    ) -> None:
        # A large file of float16 stays as it is, and each bag is widened when it is read.
        self._matrix = as_matrix(instances, keep_float16=is_large_map(instances))
        self._convert: Callable[[Matrix], Matrix] | None = None
        self._summaries: dict[tuple[Callable[[Matrix], Any], int], Any] = {}  # shared with every subset
        offsets = np.asarray(offsets, dtype=np.int64)
        if len(offsets) < 2 or offsets[0] != 0 or offsets[-1] != self._matrix.shape[0]:
            raise ValueError("There must be at least one bag, with offsets from 0 to the number of instances.")
        self._starts = offsets[:-1]
        self.sizes = np.diff(offsets)

        # Whether these are arrays or None depends on how the bags were read, which a type checker cannot know.
        self.labels: Any = None if labels is None else np.asarray(labels)
        self.ids: Any = _names_or_none(ids)
        self.groups: Any = _names_or_none(groups)
        self.patients: Any = _names_or_none(patients)
        self.sites: Any = _names_or_none(sites)

        self.instance_labels = instance_labels
        self.coords = coords
        self.slides = slides

        self.class_names = _list_or_none(class_names)
        self.feature_names = _list_or_none(feature_names)
        self.slide_names = _list_or_none(slide_names)
        self.known_labels = _list_or_none(known_labels)
        self.task = task
        self.notes = notes
        self._check_bags()

    def _check_bags(self) -> None:
        for name in PER_BAG:
            values = getattr(self, name)
            if values is not None and values.shape != self.sizes.shape:
                raise ValueError(f"There are {len(self)} bags, but {name} has shape {values.shape}.")
        if self.sizes.min() < 1:
            empty = int(self.sizes.argmin())
            raise ValueError(f"Bag {empty if self.ids is None else self.ids[empty]} is empty. Remove it.")

    @classmethod
    def from_arrays(
        cls, arrays: Iterable[Matrix], labels: ArrayLike | None = None, ids: Any = None, **details: Any
    ) -> Bags:
        """Make bags from one matrix per bag.

        Parameters
        ----------
        arrays : iterable of 2-D arrays, sparse matrices or DataFrames
            One per bag, with a row per instance. DataFrames are matched by column name, and name the features.
        labels : array of shape (n_bags,), optional
            Each bag's target.
        ids : array of shape (n_bags,), optional
            Each bag's name.
        **details
            Any other keyword of `Bags`, such as `groups`.

        Returns
        -------
        Bags
            The bags, in the order given.

        Examples
        --------
        >>> from milbench import Bags
        >>> Bags.from_arrays([[[1, 2], [3, 4]], [[5, 6]]], labels=[0, 1]).sizes.tolist()
        [2, 1]
        """
        arrays = list(arrays)
        if not arrays:
            raise ValueError("There are no bags.")
        names = range(len(arrays)) if ids is None else ids
        columns = getattr(arrays[0], "columns", None)
        matrices: list[Matrix] = []
        for name, bag in zip(names, arrays, strict=True):
            try:
                if columns is not None and hasattr(bag, "columns"):
                    if set(bag.columns) != set(columns) or not bag.columns.is_unique:
                        raise ValueError("its column names are repeated, or differ from the first bag's.")
                    bag = bag[columns]
                matrices.append(as_matrix(bag))
            except (ValueError, TypeError) as error:
                raise ValueError(f"Bag {name}: {error}") from error
            width = matrices[-1].shape[1]
            if width != matrices[0].shape[1]:
                raise ValueError(
                    f"Bag {name} has {width} features, the first bag {matrices[0].shape[1]}. Give all the same width."
                )
        if columns is not None:
            details.setdefault("feature_names", [str(column) for column in columns])
        offsets = offsets_of([matrix.shape[0] for matrix in matrices])
        return cls(stack(matrices), offsets, labels, ids, **details)

    @property
    def notes(self) -> list[str]:
        """How the data was understood. A warning begins with "Warning: "."""
        return self._notes

    @notes.setter
    def notes(self, notes: Sequence[str | Note]) -> None:
        self._notes: list[str] = [as_note_text(note) for note in notes]

    @property
    def n_features(self) -> int:
        """The number of values in an instance."""
        return int(self._matrix.shape[1])

    @property
    def n_instances(self) -> int:
        """The number of instances in all the bags."""
        return int(self.sizes.sum())

    @property
    def offsets(self) -> np.ndarray:
        """The row of `instances` at which each bag starts, and then their number."""
        return offsets_of(self.sizes)

    @property
    def instances(self) -> Matrix:
        """Every instance, one per row, bag after bag: float32, dense or CSR."""
        matrix = self._matrix if _is_whole(self) else self._matrix[_ranges(self._starts, self.sizes)]
        matrix = matrix.astype(np.float32, copy=False)
        return self._convert(matrix) if self._convert else matrix

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, key: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | np.ndarray) -> Bags: ...
    def __getitem__(self, key: int | slice | Sequence[int] | np.ndarray) -> np.ndarray | Bags:
        if isinstance(key, int | np.integer):
            bag = _rows_of(self, key).astype(np.float32, copy=False)
            return dense(self._convert(bag)) if self._convert else bag
        subset = copy.copy(self)
        subset._starts = self._starts[key]
        subset.sizes = self.sizes[key]
        rows = _ranges(self.offsets[:-1][key], subset.sizes)
        for field in FIELDS:
            values = getattr(self, field.name)
            if values is not None and field.per != "dataset":
                setattr(subset, field.name, values[key if field.per == "bag" else rows])
        # A subset of streamed bags points into the same file, where any other has its own rows.
        if not is_streamed(self):
            subset._matrix = self._matrix[rows]
            subset._starts = subset.offsets[:-1]
        return subset

    def __repr__(self) -> str:
        return f"<Bags: {len(self)} bags, {self.n_instances} instances, {self.n_features} features>"


def as_bags(bags: Bags | Iterable[Matrix]) -> Bags:
    return bags if isinstance(bags, Bags) else Bags.from_arrays(bags)


def notes_of(bags: Bags) -> list[Note]:
    return [as_note(text) for text in bags.notes]


def fields_of(bags: Bags) -> dict[str, Any]:
    """The keywords that make the same `Bags` around other instances."""
    return {field.name: getattr(bags, field.name) for field in FIELDS} | {"notes": notes_of(bags)}


def offsets_of(sizes: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def is_large_map(values: object) -> bool:
    """By the number of values, so that no fit takes another route for the type in which they are stored."""
    return isinstance(values, np.memmap) and values.size * np.float32().itemsize > STREAMED_BYTES


def is_streamed(bags: Bags) -> bool:
    return is_large_map(bags._matrix)


def stored_bag(bags: Bags, index: int) -> np.ndarray:
    """The values of `bags[index]` in the `stored_type`, for a reader that can widen them more cheaply itself."""
    return bags[index] if bags._convert else _rows_of(bags, index)


def stored_type(bags: Bags) -> np.dtype:
    """float16 for bags that are streamed from a file of it, with no conversion to apply; otherwise float32."""
    return np.dtype(np.float32 if bags._convert else bags._matrix.dtype)


def stored_instances(bags: Bags) -> Matrix:
    """The values of `bags.instances`, as the memory map itself where there is one, which may hold float16."""
    matrix = whole_map(bags)
    return bags.instances if matrix is None else matrix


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
    for field in FIELDS:
        if not field.is_shown_to_models:
            setattr(result, field.name, None)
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


def _names_or_none(values: ArrayLike | None) -> np.ndarray | None:
    return None if values is None else np.asarray(values, dtype=str)


def _list_or_none(values: Sequence[str] | None) -> list[str] | None:
    return None if values is None else list(values)


def _rows_of(bags: Bags, index: int | np.integer) -> np.ndarray:
    start = bags._starts[index]
    return dense(bags._matrix[start : start + bags.sizes[index]])


def _is_whole(bags: Bags) -> bool:
    return bool(bags.n_instances == bags._matrix.shape[0] and np.array_equal(bags._starts, bags.offsets[:-1]))


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The rows from each start, as many as its size, one run after another."""
    return np.repeat(starts - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())
