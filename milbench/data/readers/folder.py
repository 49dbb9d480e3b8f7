"""A folder with a file a bag (.npy, .h5 or .pt) and a labels.csv. A large one is streamed into the cache."""

import hashlib
import logging
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from milbench import bags as bags_module
from milbench.bags import Bags, as_matrix, compact, offsets_of
from milbench.data.bagfile import cached, write_arrays
from milbench.data.options import MAX_FILE_BYTES, ReadOptions
from milbench.data.readers.rows import check_values, kept_columns
from milbench.data.targets import read_targets
from milbench.errors import InputError, check_limit, some
from milbench.files import find_file
from milbench.tables.columns import BAG_NAMES, find_column, header_row, plain
from milbench.tables.delimited import parsing, read_small_table, reading

# Tried in this order: CLAM's tables have both a case_id and a slide_id.
_ID_NAMES = (BAG_NAMES, ("slideid", "slide", "file", "filename"), ("id", "name"))


def _read_npy(path: Path) -> tuple[Any, Any]:
    with parsing(".npy file of plain numbers"):
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False)), None


def _read_h5(path: Path) -> tuple[Any, Any]:
    if find_spec("h5py") is None:
        raise InputError("reading .h5 files needs h5py. Install it with `pip install h5py`.")
    import h5py

    with parsing("HDF5 file"), h5py.File(path, "r") as file:
        if "features" not in file:
            raise InputError(f"there is no dataset named features, only {some(file) or 'none'}. Rename it.")
        check_limit(file["features"].nbytes, MAX_FILE_BYTES, "bytes in one bag", "Take a sample of its instances.")
        return file["features"][()], file["coords"][()] if "coords" in file else None


def _read_pt(path: Path) -> tuple[Any, Any]:
    import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        content = content if isinstance(content, dict) else {"features": content}
        coords = content.get("coords")
        return content["features"].detach().float().numpy(), None if coords is None else np.asarray(coords)
    except Exception as error:
        raise InputError(
            "this is not a tensor, or a dict with one under 'features'. Anything else could run code, so it is not "
            "opened. Save it with torch.save(tensor, path)."
        ) from error


_READERS = {".npy": _read_npy, ".h5": _read_h5, ".hdf5": _read_h5, ".pt": _read_pt}


def read_folder(folder: Path, options: ReadOptions, cache: Path) -> Bags:
    files = _bag_files(folder)
    ids, details = _read_labels(folder, files, options)
    paths = [files[name] for name in ids]
    if sum(path.stat().st_size for path in paths) <= bags_module.STREAMED_BYTES:
        parts: dict[str, list[np.ndarray]] = {}
        for name, array in _arrays(paths, options):
            parts.setdefault(name, []).append(array)
        joined = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        return Bags(
            compact(joined["instances"]), offsets_of(joined["sizes"]), ids=ids, coords=joined.get("coords"), **details
        )

    def digest(value: object) -> str:
        return hashlib.sha256(repr(value).encode()).hexdigest()

    def write() -> None:
        logging.getLogger(__name__).info("Copying %d bags into the cache; this happens once.", len(paths))
        write_arrays(entry, _arrays(paths, options), stamp)

    entry = cache / "folders" / f"{digest(folder.resolve())[:16]}.bags"
    states = [(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path in paths]
    stamp = digest((states, options.ignore_columns, options.allow_missing))
    stored = cached(entry, stamp, write)
    return Bags(stored.instances, stored.offsets, ids=ids, coords=stored.coords, **details)


def _bag_files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    # CLAM writes the same features to both of these; the .h5 files have the coordinates too.
    for place in (folder, folder / "h5_files", folder / "pt_files"):
        for path in sorted(place.glob("[!.]*")):
            if path.suffix.lower() in _READERS and files.setdefault(path.stem, path) != path:
                raise InputError(f"{files[path.stem].name} and {path.name} are the same bag. Keep one.")
        if files:
            return files
    raise InputError("the folder has no .npy, .h5 or .pt files. Give it one a bag, and a labels.csv.")


def _read_labels(folder: Path, files: dict[str, Path], options: ReadOptions) -> tuple[list[str], dict[str, Any]]:
    if (path := find_file(folder, "labels.csv")) is None:
        if options.need_labels:
            raise InputError("the folder has no labels.csv. Add one with the columns bag and label.")
        return list(files), {}
    with reading(path.name):
        wanted = [plain(options.bag_column)] if options.bag_column else [name for names in _ID_NAMES for name in names]
        table = read_small_table(path, options, lambda head: header_row(head, wanted) or 0)
        names = list(table.columns)
        candidates = (find_column(names, options.bag_column, usual, "--bag-column") for usual in _ID_NAMES)
        if (bag := next((index for index in candidates if index is not None), None)) is None:
            raise InputError(f"no bag column was found among {some(names, 8)}. Add a header, or use --bag-column.")
        stems = {path.name: stem for stem, path in files.items()}
        ids = table.iloc[:, bag].map(lambda name: name if name in files else stems.get(name, name))
        if ids.duplicated().any():
            raise InputError(f"{some(ids[ids.duplicated()])} is listed twice. Give each bag one row.")
        if unmatched := set(ids) ^ set(files):
            raise InputError(
                "it does not match the files. "
                f"Listed without a file: {some(sorted(unmatched - set(files))) or 'none'}. "
                f"Files not listed: {some(sorted(unmatched & set(files))) or 'none'}. Add or remove them."
            )
        return list(ids), read_targets(table, np.arange(len(ids)), options, lambda row: f"Row {table.index[row]}")


def _arrays(paths: list[Path], options: ReadOptions) -> Iterator[tuple[str, np.ndarray]]:
    """Each bag's instances in turn, then the sizes and any coordinates."""
    sizes, all_coords, width = [], [], None
    for path in paths:
        with reading(path.name):
            check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes in one bag", "Take a sample of its instances.")
            values, coords = _READERS[path.suffix.lower()](path)
            if values.size == 0:
                raise InputError("the bag is empty. Remove it and its row of labels.csv.")
            bag = as_matrix(values)
            if bag.shape[1] != (width := width or bag.shape[1]):
                raise InputError(
                    f"it has {bag.shape[1]} features, {paths[0].name} has {width}. Give all the same width."
                )
            if coords is not None and (coords.ndim != 2 or len(coords) != len(bag) or coords.shape[1] < 2):
                raise InputError(f"coords has shape {coords.shape} for {len(bag)} instances. Give each an x and a y.")
            bag = bag[:, kept_columns(width, None, options)] if options.ignore_columns else bag
            check_values(bag, options, lambda row: f"Row {row + 1}", None)
        sizes.append(len(bag))
        all_coords.append(np.full((len(bag), 2), np.nan) if coords is None else coords[:, :2].astype(np.float64))
        yield "instances", np.array(bag)  # a copy, so that the file can be closed
    yield "sizes", np.array(sizes)
    if not np.isnan(joined := np.concatenate(all_coords)).all():
        yield "coords", joined
