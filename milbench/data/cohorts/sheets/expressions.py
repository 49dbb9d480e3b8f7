"""--column, --join and --where on a folder's sheets, in the order in which they need each other."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from milbench.data import expressions
from milbench.data.cohorts.exclusions.left_out import find_bias
from milbench.data.cohorts.patients.joined import joined_patients
from milbench.data.cohorts.sheets.files import ID_NAMES, Sheet
from milbench.data.cohorts.sheets.joining import join_sheets
from milbench.data.cohorts.sheets.stated_joins import short_name
from milbench.data.cohorts.slide_files import SlideFiles
from milbench.data.expressions import Derivation, Selection
from milbench.data.options import Purpose, ReadOptions
from milbench.errors import InputError
from milbench.notes import Note, warning
from milbench.spelling import plain
from milbench.tables.columns import PATIENT_NAMES
from milbench.tables.sql.parsing import Expression, columns_called, references

FILE = "file"


class SheetExpressions:
    """The options' SQL, of which each part is run once, as soon as it is needed."""

    def __init__(self, sheets: list[Sheet], options: ReadOptions) -> None:
        self.options = options
        self.notes: list[Note] = []
        self.pending = expressions.derivations(options)
        self.qualified = _add_qualified_columns(sheets, options)
        columns = [name for sheet in sheets for name in sheet.table.columns]
        # A sheet's own column of this name comes first.
        self.needs_file = FILE in expressions.named_columns(options) and not columns_called(FILE, columns)
        self.joins = self._checked_joins(list(dict.fromkeys([*columns, FILE])))
        joined_on = expressions.made_from(expressions.joined_on(options), self.pending)
        self.joins_files = self.needs_file and FILE in joined_on

        linking = {plain(options.bag_column or ""), *chain(*ID_NAMES), *joined_on}
        if len(sheets) > 1:
            linking |= PATIENT_NAMES
        self.early = expressions.made_from(linking, self.pending)

    def _checked_joins(self, columns: list[str]) -> list[Expression]:
        """A misspelt column is refused here, where those of all the sheets are known."""
        is_test = self.options.purpose is Purpose.TEST
        for step in self.pending:
            if not is_test:
                step.expression.check_names(columns)
            if step.expression.fits(columns) and not columns_called(step.name, columns):
                columns.append(step.name)
        fitting = []
        for join in expressions.joins(self.options):
            spelt = [node["column_names"] for node in references(join.tree())]
            lacking = [
                parts
                for parts in spelt
                if not any(columns_called(name, columns) for name in (parts[-1], "".join(parts)))
            ]
            if not lacking:
                fitting.append(join)
            elif is_test:
                self.notes.append(warning(expressions.not_applied(join, [parts[-1] for parts in lacking])))
            else:
                join.find(lacking[0][-1], columns)
        return fitting

    def derive_links(self, sheets: list[Sheet]) -> None:
        """Adds the columns by which sheets find each other or the files, to each sheet that has what they need."""
        waiting: list[Derivation] = []
        for step in self.pending:
            fitting = [sheet for sheet in sheets if step.expression.fits(list(sheet.table.columns))]
            if plain(step.name) not in self.early or not fitting or _must_follow(step, waiting):
                waiting.append(step)
                continue
            for sheet in fitting:
                sheet.table = expressions.derive(sheet.table, step, self.options, self.notes)
        self.pending = waiting

    def assemble(self, slides: Sheet, column: str, others: list[Sheet], files: SlideFiles) -> tuple[Sheet, SlideFiles]:
        """One row for each slide that is kept, and the files without those of the rows that a condition drops."""
        lends_file = self.needs_file and not slides.lists_files
        if lends_file:
            slides.table[FILE] = _file_names(slides.table[column], files)
        self.derive_links([slides, *others])
        sheet = join_sheets(slides, column, others, self.joins, self.options)

        faults = dict(sheet.faults)
        table = sheet.table
        for step in self.pending:
            _refuse_faults(step.expression, faults)
            table = expressions.derive(table, step, self.options, self.notes)
            faults.pop(plain(step.name), None)
        for condition in expressions.conditions(self.options):
            _refuse_faults(condition, faults)
        selection = expressions.select_rows(table, self.options, self.notes)
        kept = selection.kept
        self.notes += _undecided_warnings(table, selection, self.options)
        if not kept.all():
            files = _without_dropped(files, table[column], kept.tolist())
        lent = [*self.qualified, *([FILE] if lends_file else [])]
        table = table[kept].drop(columns=lent, errors="ignore")
        unmatched = [rows for rows in map(self._as_if_matched, sheet.unmatched) if rows is not None]
        notes = [*sheet.notes, *self.notes]
        patients = joined_patients(table, column, sheet.join_keys, self.options)
        return replace(
            sheet, table=table, notes=notes, faults=faults, unmatched=unmatched, patient_column=patients
        ), files

    def _as_if_matched(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        """Rows that match no slide, as the options would have made them. None if that cannot be known."""
        try:
            for step in self.pending:
                if step.expression.fits(list(rows.columns)):
                    rows = expressions.derive(rows, step, self.options, [])
                else:
                    rows = rows.drop(columns=columns_called(step.name, list(rows.columns)))
            return rows[expressions.select_rows(rows, replace(self.options, purpose=Purpose.TRAIN), []).kept]
        except InputError:
            return None


def files_sheet(files: SlideFiles) -> Sheet:
    """A row for each file. The first column lists them."""
    slides = files.all_slides()
    table = pd.DataFrame({FILE: [files.names([slide])[0] for slide in slides]}, range(1, len(slides) + 1))
    return Sheet("the folder", table, lists_files=True)


def _add_qualified_columns(sheets: list[Sheet], options: ReadOptions) -> list[str]:
    """Where sheets disagree on `stage`, clinical.stage is one sheet's own. It goes through the joins as a copy."""
    read = [*(step.expression for step in expressions.derivations(options)), *expressions.conditions(options)]
    added = []
    for name in dict.fromkeys(name for expression in read for name in expression.names()):
        if any(columns_called(name, list(sheet.table.columns)) for sheet in sheets):
            continue
        qualifier, _, column = name.partition(".")
        for sheet in sheets:
            found = columns_called(column, list(sheet.table.columns))
            if plain(short_name(sheet)) == plain(qualifier) and len(found) == 1:
                sheet.table = sheet.table.assign(**{name: sheet.table[found[0]]})
                added.append(name)
    return added


def _undecided_warnings(table: pd.DataFrame, selection: Selection, options: ReadOptions) -> list[Note]:
    """`days_to_death > 0` is NULL for all the living, whom the user did not mean to drop."""
    compared = selection.kept | selection.undecided
    try:
        bias = find_bias(table[compared], selection.undecided[compared], options.for_columns(table.columns))
    except InputError:  # a fault of the targets, which is refused where they are read
        return []
    if bias is None:
        return []
    text = f"the rows for which --where is NULL differ from those that it keeps: {bias.finding}."
    return [warning(f"{text} To keep them, write coalesce(CONDITION, true); to mean it, coalesce(CONDITION, false).")]


def _must_follow(step: Derivation, earlier: list[Derivation]) -> bool:
    reads = expressions.named_by([step.expression])
    is_read = plain(step.name) in expressions.named_by(other.expression for other in earlier)
    return is_read or any(plain(other.name) in {*reads, plain(step.name)} for other in earlier)


def _file_names(ids: pd.Series, files: SlideFiles) -> list[str]:
    """An id that has no file stands in for one, so that a condition does not hide that it is missing."""
    pairs = zip(ids, files.candidates(ids), strict=True)
    return [files.names([files.choose(name, paths)])[0] if paths else name for name, paths in pairs]


def _refuse_faults(expression: Expression, faults: dict[str, str]) -> None:
    for name in sorted(expressions.named_by([expression]) & set(faults)):
        raise expression.error(faults[name])


def _without_dropped(files: SlideFiles, ids: pd.Series, kept: list[bool]) -> SlideFiles:
    """They would otherwise be reported as files that the sheet does not list."""
    wanted: set[Path] = set()
    dropped: set[Path] = set()
    for paths, is_kept in zip(files.candidates(ids), kept, strict=True):
        (wanted if is_kept else dropped).update(paths)
    return SlideFiles(files.folder, set(files.paths) - (dropped - wanted))
