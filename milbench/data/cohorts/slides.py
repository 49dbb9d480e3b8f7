"""Which of a folder's files make which bags, as its sheets say. No features are read here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from milbench.data.cohorts.identifiers import identify, per_bag
from milbench.data.cohorts.sheets import ID_NAMES, Sheet, join_sheets, read_sheet, sheet_paths
from milbench.data.cohorts.slide_files import Slide, SlideFiles, find_slide_files
from milbench.data.cohorts.targets import has_no_target, read_targets, target_columns
from milbench.data.options import ReadOptions
from milbench.errors import InputError, some
from milbench.notes import Note, UnlabelledNote, warning
from milbench.spelling import plain
from milbench.tables.columns import BAG_NAMES, LABEL_NAMES, find_column
from milbench.tables.faults import blaming_file

_NO_MERGING = "There is no sheet with the column {!r} to merge by, so each file is a bag of its own."
_FEWEST_PATIENTS, _FEWEST_REPEATS, _MOST_SLIDES_EACH = 6, 5, 30


@dataclass
class Cohort:
    slides: list[Slide]  # bag after bag
    slides_per_bag: list[int] | None  # None unless they are merged
    details: dict[str, Any]  # keywords for Bags

    def paths(self) -> list[Path]:
        return [path for slide in self.slides for path in slide if path]


def choose_cohort(folder: Path, options: ReadOptions) -> Cohort:
    paths = sheet_paths(folder, options)
    sheets = [read_sheet(path, str(path) if options.label_files else path.name, options) for path in paths]
    file_sets = find_slide_files(folder, [*paths, *sheet_paths(folder, ReadOptions())])
    if (files := next(file_sets, None)) is None:
        raise InputError("the folder has no .npy, .h5, .pt or .csv files of features. Give it one file per bag.")
    if not sheets:
        return _without_sheet(files, options)
    names = [name for sheet in sheets for name in sheet.table.columns]
    given, options = options, options.for_columns(names)
    files, base, column = _find_slides(sheets, files, file_sets, options)
    sheet = join_sheets(base, column, [sheet for sheet in sheets if sheet is not base])
    if given.merge_by and not options.merge_by:
        sheet.notes.append(Note(_NO_MERGING.format(given.merge_by)))
    if given.label_column and not options.label_column:  # a column named `label` could hold any other finding
        sheet.table = sheet.table.drop(columns=sheet.columns_named(LABEL_NAMES))
        sheet.notes.append(
            UnlabelledNote(f"The sheet has no column {given.label_column!r}. Name its labels with --label-column.")
        )
    with blaming_file(" with ".join(sheet.name for sheet in sheets)):
        return _listed(sheet, column, files, options)


def _without_sheet(files: SlideFiles, options: ReadOptions) -> Cohort:
    nearby = sorted(set(files.folder.glob("[!.]*")) - set(files.paths))
    sheet = next((path for path in nearby if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".zip")), "FILE")
    remedy = f"Name its sheet with --labels {sheet}"
    if options.need_labels:
        raise InputError(f"the folder has no labels.csv. {remedy}")
    notes: list[Note] = []
    if not options.for_model:
        notes.append(UnlabelledNote(f"The folder has no labels.csv, so every file is a bag. {remedy}"))
    if options.merge_by:
        notes.append(Note(_NO_MERGING.format(options.merge_by)))
    slides = files.all_slides()
    return Cohort(slides, None, {"ids": files.names(slides), "notes": notes})


def _find_slides(
    sheets: list[Sheet], likeliest: SlideFiles, others: Iterator[SlideFiles], options: ReadOptions
) -> tuple[SlideFiles, Sheet, str]:
    """The files that the sheets speak of, and the sheet and column that list them."""
    # Where several sheets list slides, the one with the labels chooses the cohort.
    target = options.time_column or options.label_column
    label_names = (plain(target),) if target else LABEL_NAMES
    sheets = sorted(sheets, key=lambda sheet: not sheet.columns_named(label_names))
    given = _given_column(sheets, options)
    for files in chain([likeliest], others):
        for choices in given or _usual_columns(sheets):
            found = [(sheet, name, files.candidates(sheet.table[name])) for sheet, name in choices]
            if not (found := [choice for choice in found if any(choice[2])]):
                continue
            sheet, name, matches = found[0]
            as_good = [choice for choice in found if sum(map(bool, choice[2])) >= sum(map(bool, matches))]
            if rivals := [other for place, other, theirs in as_good if place is sheet and theirs != matches]:
                raise InputError(
                    f"{sheet.name}: the columns {some(map(repr, [name, *rivals]))} could each name the files. "
                    "Choose with --bag-column."
                )
            return files, sheet, name
    sheet, name = next(chain.from_iterable(given or _usual_columns(sheets)), (sheets[0], sheets[0].table.columns[0]))
    raise InputError(
        f"{sheet.name}: no file is named by the column {name!r} ({some(sheet.table[name], 2)}); the files are "
        f"{some(map(likeliest.shown, likeliest.paths), 2)}. Name the files' column with --bag-column, or add a sheet "
        "of each patient's files with another --labels."
    )


def _given_column(sheets: list[Sheet], options: ReadOptions) -> list[list[tuple[Sheet, str]]]:
    """The column that the user calls the bags', by option or by name. Its values must not repeat."""
    names = (plain(options.bag_column),) if options.bag_column else BAG_NAMES
    columns = [(sheet, name) for sheet in sheets for name in sheet.columns_named(names)]
    if options.bag_column and not columns:
        with blaming_file(sheets[0].name):
            find_column(list(sheets[0].table.columns), options.bag_column, (), "--bag-column")
    if any(plain(name or "") in names for name in (options.merge_by, options.group_column)):  # it names patients
        return [[(sheet, name) for sheet, name in columns if sheet.table[name].is_unique], *_usual_columns(sheets)]
    for sheet, name in columns:
        ids = sheet.table[name][sheet.table[name] != ""]
        if not ids.is_unique:
            raise InputError(
                f"{sheet.name}: {some(ids[ids.duplicated()].unique())} is listed twice in {name!r}. Give each bag one "
                f"row. If these are patients with several slides, use --merge-by {name} to make one bag of each, or "
                f"--group-column {name} to keep each one's slides in one fold."
            )
    return [columns] if options.bag_column else []


def _usual_columns(sheets: list[Sheet]) -> Iterator[list[tuple[Sheet, str]]]:
    """The columns that may name the files, the likeliest first."""
    *sure, vague = ([(sheet, name) for sheet in sheets for name in sheet.columns_named(names)] for names in ID_NAMES)
    yield from sure
    # `id` may only number the rows, so it competes with any column whose values hardly repeat.
    yield vague + [
        (sheet, name)
        for sheet in sheets
        for name, cells in sheet.table.items()
        if plain(str(name)) not in LABEL_NAMES and cells[cells != ""].nunique() > 0.9 * (cells != "").sum()
    ]


def _listed(sheet: Sheet, column: str, files: SlideFiles, options: ReadOptions) -> Cohort:
    table, notes = sheet.table, sheet.notes
    names = list(table.columns)
    targets = target_columns(names, options)
    merge = find_column(names, options.merge_by, (), "--merge-by")
    for index in sorted(targets.used() | ({merge} if merge is not None else set())):
        if fault := sheet.faults.get(plain(names[index])):
            raise InputError(fault)
    if plain(column) not in chain(*ID_NAMES) and not options.bag_column:
        notes.append(Note(f"The column {column!r} names the files."))

    candidates = files.candidates(table[column])
    if unlisted := files.unused(chain(*candidates)):
        notes.append(Note(f"Files that the sheet does not list are left out ({len(unlisted):,}): {some(unlisted)}."))
    absent = [name for name, paths in zip(table[column], candidates, strict=True) if name and not paths]
    if absent and unlisted and not options.skips_absent_files:  # perhaps one is misspelt
        raise InputError(
            f"Listed without a file: {some(absent, 10)}. Files not listed: {some(unlisted)}. Correct the ids, or use "
            "--skip-missing."
        )
    kept = _complete_rows(table, column, candidates, options, notes)
    table = table.iloc[kept]
    slides = [files.choose(name, candidates[row]) for name, row in zip(table[column], kept, strict=True)]
    _refuse_repeats(table[column], slides, files)

    def place(row: int) -> str:
        return f"Row {table.index[row]} ({table[column].iloc[row]})"

    slide_names = files.names(slides)
    if merge is None:
        owners, ids = np.arange(len(slides)), slide_names
    else:
        owners, ids = identify(table.iloc[:, merge], f"value in {names[merge]!r}", place)
        notes.append(Note(f"{len(slides):,} slides are merged into {len(ids):,} bags by {names[merge]!r}."))
    details = read_targets(table, owners, options, place, one_label_per_bag=True)
    cohort = Cohort(slides, None, details | {"ids": ids, "notes": notes + details["notes"]})
    if merge is None:
        if "labels" in details and "patients" not in details and not options.group_column and not options.for_model:
            others = table.drop(columns=table.columns[sorted(targets.positions())])
            cohort.details["notes"] += _unnamed_patients(others, details["labels"])
        return cohort
    order = np.argsort(owners, kind="stable")
    cohort.details["slide_names"] = [slide_names[index] for index in order]
    return replace(cohort, slides=[slides[index] for index in order], slides_per_bag=np.bincount(owners).tolist())


def _unnamed_patients(table: pd.DataFrame, labels: np.ndarray) -> list[Note]:
    """A warning for a column that behaves like patients: many values, and where one repeats, so does the label."""
    targets = np.unique(labels, return_inverse=True)[1]
    for name in table:
        filled = (table[name] != "").to_numpy()
        codes, values = pd.factorize(table[name][filled])
        is_many = len(values) >= max(_FEWEST_PATIENTS, len(codes) / _MOST_SLIDES_EACH)
        if is_many and len(codes) - len(values) >= _FEWEST_REPEATS and per_bag(targets[filled], codes)[1] is None:
            return [
                warning(
                    f"slides that share a value of {name!r} always share their target, as a patient's slides do, "
                    f"and can be on both sides of a split. If it names patients, use --group-column {name!r}; if not, "
                    "--group-column none."
                )
            ]
    return []


def _complete_rows(
    table: pd.DataFrame,
    column: str,
    candidates: list[list[Path]],
    options: ReadOptions,
    notes: list[Note],
) -> np.ndarray:
    """The positions of the rows with an id, a file and a label. Others are refused, or else named in `notes`."""
    ids = table[column].to_numpy()
    blank = ids == ""
    absent = np.array([not paths for paths in candidates]) & ~blank
    no_label = has_no_target(table, options) & ~blank & ~absent
    # Bags that are only to be scored need no labels.
    if not options.need_labels and not options.skip_missing and options.for_model:
        no_label[:] = False
    if not options.need_labels and (blank | absent | no_label).all():
        no_label[:] = False
    if blank.any() and not options.skips_absent_files:
        first, *rest = table.index[blank]
        others = f" (the same goes for row {some(rest)})" if rest else ""
        raise InputError(f"Row {first} has no bag id{others}. Fill in {column!r}, or use --skip-missing.")
    gaps = {
        "Rows with no bag id": table.index[blank],
        "Listed without a file": ids[absent],
        "Listed with no time or no event" if options.reads_times else "Listed with no label": ids[no_label],
    }
    for problem, listed in gaps.items():
        if len(listed) and not options.skips_absent_files:
            raise InputError(f"{problem}: {some(listed, 10)}. Add what is missing, or use --skip-missing.")
        if len(listed):
            notes.append(Note(f"{problem}, so left out ({len(listed):,}): {some(listed, 10)}."))
    if not len(kept := np.flatnonzero(~(blank | absent | no_label))):
        raise InputError("no listed slide has both a file and a label. Check --label-column.")
    return kept


def _refuse_repeats(ids: pd.Series, slides: list[Slide], files: SlideFiles) -> None:
    paths = pd.Series([slide.features for slide in slides], ids.index)
    if (repeated := paths.duplicated()).any():
        path = paths[repeated].iloc[0]
        rows = ids[paths == path]
        raise InputError(
            f"{' or '.join(rows.unique())} is listed twice: rows {some(rows.index)} all name {files.shown(path)}. "
            "Give each file one row."
        )
