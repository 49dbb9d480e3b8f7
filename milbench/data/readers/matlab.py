"""MATLAB files: a PRTools object, Andrews' three variables, or a cell array of bags."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import io

from milbench.bags import Bags, dense
from milbench.data.options import ReadOptions
from milbench.data.readers.rows import Rows, rows_of_bags, without_ignored
from milbench.errors import InputError, some
from milbench.tables.columns import BAG_NAMES, LABEL_NAMES, plain
from milbench.tables.delimited import parsing


def read_matlab(path: Path, options: ReadOptions) -> Rows:
    with parsing("MATLAB file"):
        with path.open("rb") as file:
            start = file.read(10)
        if start == b"MATLAB 7.3" or start.startswith(b"\x89HDF"):
            raise InputError("this is a MATLAB v7.3 file. In MATLAB, save it again with save(..., '-v7').")
        variables = {name: value for name, value in io.loadmat(path).items() if not name.startswith("__")}
        objects = [value for value in variables.values() if {"data", "nlab", "ident"} <= set(value.dtype.names or ())]
        cells = [value for value in variables.values() if _is_cell_of_bags(value)]
        named = {plain(name): value for name, value in variables.items()}
        labels, ids = (
            next((named[name] for name in names if name in named), None) for names in (LABEL_NAMES, BAG_NAMES)
        )
        if len(objects) + len(cells) > 1:
            raise InputError(f"several variables hold bags, among {some(variables)}. Save one dataset a file.")
        if objects:
            rows = _read_prtools(objects[0][0, 0])
        elif "features" in named and ids is not None and not cells:
            rows = Rows(named["features"], _vector(ids), None if labels is None else _vector(labels))
        elif not cells:
            raise InputError(
                f"the variables are {some(variables) or 'none'}. Expected a PRTools dataset; features, bag_ids and "
                "labels; or a cell array with a row a bag."
            )
    if cells:
        rows = _read_cells(cells[0], labels, ids, options.layout == "mat-cell")
    return without_ignored(rows, options)


def _vector(value: Any) -> np.ndarray:
    """Numbers, a character matrix or a cell array of either, as a vector."""
    value = dense(value)
    if value.size != max(value.shape, default=1):
        raise InputError(f"expected a vector of ids or labels, but found a {value.shape} matrix.")
    if value.dtype == object:
        return np.array([dense(cell).item() if cell.size == 1 else "" for cell in value.ravel()], object)
    return value.ravel()


def _is_cell_of_bags(value: Any) -> bool:
    is_cell = value.dtype == object and value.ndim == 2
    return is_cell and any(cell.dtype.kind in "biuf" and np.prod(cell.shape) > 1 for cell in value.ravel())


def _read_prtools(dataset: Any) -> Rows:
    if "milbag" not in (dataset["ident"].dtype.names or ()):
        raise InputError("the PRTools dataset has no bag ids in ident.milbag. Make it with the MIL toolbox's genmil.")
    classes = dataset["lablist"]
    # Newer versions wrap the class names in a cell array of label lists.
    classes = classes[0, 0] if classes.dtype == object and classes.shape[1:] == (4,) else classes
    numbers = _vector(dataset["nlab"]).astype(int)  # from 1; 0 is no label
    labels = np.array(["", *_vector(classes)], object)[numbers] if numbers.any() else None
    return Rows(dataset["data"], _vector(dataset["ident"][0, 0]["milbag"]), labels)


def _read_cells(cells: np.ndarray, labels: Any, ids: Any, instance_labels_last: bool) -> Rows:
    if labels is None and cells.shape[1] == 2:
        matrices, labels = cells[:, 0], cells[:, 1]
    elif 1 in cells.shape:
        matrices = cells.ravel()
    else:
        raise InputError(
            f"the cell array is {cells.shape[0]} by {cells.shape[1]}. Give it a row a bag: matrix, then label."
        )
    names = np.arange(1, len(matrices) + 1) if ids is None else _vector(ids)
    if empty := [name for name, matrix in zip(names, matrices, strict=True) if matrix.shape[0] == 0]:
        raise InputError(f"Bag {empty[0]} is empty. Remove it.")
    rows = rows_of_bags(Bags.from_arrays(matrices, ids=names), None if labels is None else _vector(labels))
    if instance_labels_last:
        rows.instance_labels = (dense(rows.instances[:, [-1]])[:, 0] > 0).astype(np.int64)
        rows.instances = rows.instances[:, :-1]
        rows.notes.append("The last column is taken for the instances' labels, and left out.")
    return rows
