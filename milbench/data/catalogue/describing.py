"""The row that `milbench datasets` prints. It never downloads."""

from typing import Any

import numpy as np

from milbench.bags import notes_of
from milbench.data.catalogue import digits
from milbench.data.catalogue.entries import BUILT_IN, catalogue
from milbench.data.catalogue.fetching import COUNTS, counts, is_cached
from milbench.data.catalogue.sources import Sources
from milbench.data.loading import open_dataset
from milbench.data.options import ReadOptions
from milbench.notes import UnlabelledNote


def describe_dataset(name: str, options: ReadOptions, sources: Sources, in_depth: bool) -> dict[str, Any]:
    """A user's data is always read and checked; the catalogue's only `in_depth`, and if it is cached."""
    row: dict[str, Any]
    if entry := catalogue().get(name):
        row = {key: getattr(entry, key) for key in ("name", "task", *COUNTS, "citation", "terms")}
        row |= {
            "target_range": None,
            "sources": [url for file in entry.files for url in file.urls],
            "cached": is_cached(entry, sources.cache),
        }
        if entry.slides_url:
            row["sources"].append(entry.slides_url)
        row["notes"] = [entry.remark] if entry.remark else []
        if not (in_depth and row["cached"]):
            return row
    dataset = open_dataset(name, options, sources)
    bags = dataset.bags
    notes = notes_of(bags)
    if not entry:
        row = {
            "name": dataset.name,
            "task": bags.task,
            **counts(bags),
            "citation": None,
            "terms": None,
            "sources": [name],
            "cached": None,
        }
        row["notes"] = [note.text for note in notes if not note.is_warning]
        if bags.labels is None and not any(isinstance(note, UnlabelledNote) for note in notes):
            row["notes"].append("No labels were found; --label-column names them.")
    if name in BUILT_IN:
        row |= {"citation": digits.CITATION, "terms": digits.TERMS, "sources": [], "cached": True}
        if not in_depth:
            return row
    quantiles = np.quantile(bags.sizes, [0, 0.25, 0.5, 0.75, 1]).tolist()
    sizes = dict(zip(("min", "q1", "median", "q3", "max"), quantiles, strict=True))
    warnings = [note.text for note in notes if note.is_warning] + dataset.warnings
    return row | {"sizes": sizes, "class_names": bags.class_names, "warnings": warnings}
