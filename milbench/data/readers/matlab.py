"""MATLAB files: a PRTools object, Andrews' three variables, or a cell array of bags."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io

from milbench.bags import Bags, offsets_of
from milbench.data.options import MAX_BAGS, ReadOptions
from milbench.data.readers.rows import bags_from_rows, check_width, refuse_repeated_ids, without_ignored
from milbench.errors import InputError, check_limit, some
from milbench.matrices import Matrix, dense, stack
from milbench.notes import Note
from milbench.spelling import plain
from milbench.tables.cells import holds_numbers
from milbench.tables.columns import BAG_NAMES, LABEL_NAMES
from milbench.tables.faults import parsing, refuse_lfs_pointer


def read_matlab(path: Path, options: ReadOptions) -> Bags:
    refuse_lfs_pointer(path)
    with parsing("MATLAB file"):
        with path.open("rb") as file:
            start = file.read(10)
        if start == b"MATLAB 7.3" or start.startswith(b"\x89HDF"):
            raise InputError("this is a MATLAB v7.3 file. In MATLAB, save it again with save(..., '-v7').")
        _check_declared_sizes(path)
        variables = {name: value for name, value in io.loadmat(path).items() if not name.startswith("__")}
        objects = [value for value in variables.values() if _is_prtools_dataset(value)]
        cells = [value for value in variables.values() if _is_cell_of_bags(value)]
        named = {plain(name): value for name, value in variables.items()}
        labels = _first_named(named, LABEL_NAMES)
        ids = _first_named(named, BAG_NAMES)
        if len(objects) + len(cells) > 1:
            raise InputError(f"several variables hold bags, among {some(variables)}. Save one dataset per file.")
        if objects:
            instances, ids, labels = _read_prtools(objects[0][0, 0])
        elif "features" in named and ids is not None and not cells:
            instances = named["features"]
            ids = _vector(ids)
            labels = None if labels is None else _vector(labels)
        elif not cells:
            raise InputError(
                f"the variables are {some(variables) or 'none'}. Expected a PRTools dataset; features, bag_ids and "
                "labels; or a cell array with one row per bag."
            )
        times = None if options.target_form.is_one_label else _times(named, options)
    if cells:
        return _read_cells(cells[0], labels, times, ids, options)
    instances = without_ignored(instances, options)
    if times is None:
        return bags_from_rows(instances, ids, labels, options)
    return bags_from_rows(instances, ids, times, options.for_columns(times.columns))


def _times(named: dict[str, Matrix], options: ReadOptions) -> pd.DataFrame | None:
    """The variables that the options name as times and events."""
    wanted = [name for name in options.for_columns(named).target_names().values() if name]
    absent = [name for name in wanted if plain(name) not in named]
    if absent:
        raise InputError(f"there is no variable {absent[0]!r}. The variables are {some(named)}.")
    columns = {name: _vector(named[plain(name)]) for name in wanted}
    if len(set(map(len, columns.values()))) > 1:
        raise InputError(f"the variables {some(columns)} differ in length. Give as many times as events.")
    return pd.DataFrame(columns) if columns else None


def _first_named(named: dict[str, Matrix], names: tuple[str, ...]) -> Matrix | None:
    return next((named[name] for name in names if name in named), None)


def _check_declared_sizes(path: Path) -> None:
    """The variables' headers give their shapes without the data being read."""
    for name, shape, kind in io.whosmat(path):
        if plain(name) == "features" and kind != "cell" and len(shape) == 2:
            check_width(shape[1])
        elif kind == "cell" and len(shape) == 2 and shape[1] == 2:
            check_limit(shape[0], MAX_BAGS, "bags", "Take a sample.")


def _vector(value: Matrix) -> np.ndarray:
    """Numbers, a character matrix or a cell array of either, as a vector."""
    value = dense(value)
    if value.size != max(value.shape, default=1):
        raise InputError(f"expected a vector of ids or labels, but found a {value.shape} matrix.")
    if value.dtype == object:
        return np.array([dense(cell).item() if cell.size == 1 else "" for cell in value.ravel()], object)
    return value.ravel()


def _is_prtools_dataset(value: Matrix) -> bool:
    return {"data", "nlab", "ident"} <= set(value.dtype.names or ())


def _is_cell_of_bags(value: Matrix) -> bool:
    is_cell = value.dtype == object and value.ndim == 2
    return is_cell and any(holds_numbers(cell.dtype) and np.prod(cell.shape) > 1 for cell in value.ravel())


def _read_prtools(dataset: np.void) -> tuple[Matrix, np.ndarray, np.ndarray | None]:
    if "milbag" not in (dataset["ident"].dtype.names or ()):
        raise InputError("the PRTools dataset has no bag ids in ident.milbag. Make it with the MIL toolbox's genmil.")
    classes = dataset["lablist"]
    # Newer versions wrap the class names in a cell array of label lists.
    classes = classes[0, 0] if classes.dtype == object and classes.shape[1:] == (4,) else classes
    numbers = _vector(dataset["nlab"]).astype(int)  # from 1; 0 is no label
    labels = np.array(["", *_vector(classes)], object)[numbers] if numbers.any() else None
    return dataset["data"], _vector(dataset["ident"][0, 0]["milbag"]), labels


def _read_cells(
    cells: np.ndarray, labels: Matrix | None, times: pd.DataFrame | None, ids: Matrix | None, options: ReadOptions
) -> Bags:
    if labels is None and cells.shape[1] == 2:
        matrices = cells[:, 0]
        labels = cells[:, 1]
    elif 1 in cells.shape:
        matrices = cells.ravel()
    else:
        raise InputError(
            f"the cell array is {cells.shape[0]} by {cells.shape[1]}. Give it one row per bag: matrix, then label."
        )
    names = np.arange(1, len(matrices) + 1) if ids is None else _vector(ids)
    labels = None if labels is None else _vector(labels)
    if times is not None:
        labels = times
    if len(names) != len(matrices) or (labels is not None and len(labels) != len(matrices)):
        raise InputError(f"There are {len(matrices)} bags, but not as many ids or labels. Give one per bag.")
    refuse_repeated_ids(names)
    width = matrices[0].shape[-1]
    for name, matrix in zip(names, matrices, strict=True):
        if matrix.shape[0] == 0:
            raise InputError(f"Bag {name} is empty, so no model could score it.")
        if matrix.ndim != 2 or not holds_numbers(matrix.dtype):
            raise InputError(f"Bag {name} is not a matrix of real numbers. Give it one row per instance.")
        if matrix.shape[1] != width:
            raise InputError(
                f"Bag {name} has {matrix.shape[1]} features, the first bag {width}. Give all the same width."
            )
    check_width(width - 1 if options.layout == "mat-cell" else width)
    sizes = [matrix.shape[0] for matrix in matrices]
    instances = stack(list(matrices))
    owners = np.repeat(np.arange(len(sizes)), sizes)
    offsets = offsets_of(sizes)
    instance_labels = None
    notes = []
    if options.layout == "mat-cell":
        instance_labels = (dense(instances[:, [-1]])[:, 0] > 0).astype(np.int64)
        instances = instances[:, :-1]
        notes.append(Note("The last column is taken for the instances' labels, and left out."))
    return bags_from_rows(
        without_ignored(instances, options),
        names[owners],
        None if labels is None else labels.take(owners, axis=0),
        options if times is None else options.for_columns(times.columns),
        place=lambda row: f"Bag {names[owners[row]]}, instance {row - offsets[owners[row]] + 1}",
        instance_labels=instance_labels,
        notes=notes,
    )
