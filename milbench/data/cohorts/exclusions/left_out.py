"""Whether the rows that are left out differ in their targets from those that are kept."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from milbench.data.cohorts.exclusions.time_columns import how_to_fill
from milbench.data.cohorts.targets import amounts_in, has_no_label, has_no_target, target_columns
from milbench.data.options import ReadOptions
from milbench.errors import InputError, some
from milbench.notes import Note, warning
from milbench.spelling import plain
from milbench.tables.cells import as_texts
from milbench.tables.sql.pasting import pasted, sql_name
from milbench.tables.sql.remedies import ColumnRemedies
from milbench.tasks import TASKS
from milbench.tasks.labels import doubtful_labels

FALSE_ALARMS = 0.01  # the most that rows left out by chance may be warned of


@dataclass
class Bias:
    """What leaving out some rows does to the targets."""

    finding: str
    remedy: str = ""
    is_total: bool = False  # a whole class would go

    def advice(self, problems: str) -> str:
        """The refusal of these problems, where --skip-missing was not given."""
        remedy = self.remedy or "To leave them out all the same, use --skip-missing."
        return f"{problems} They are no random part of the cohort: {self.finding}. {remedy}"

    def warning(self) -> Note:
        text = f"the bags left out differ from those kept, so figures may not hold for the cohort: {self.finding}."
        return warning(f"{text} {self.remedy}".strip())


def allow_leaving_out(bias: Bias | None, problems: str, options: ReadOptions) -> list[Note]:
    """Under --skip-missing. Bags that a trained model scores need not have every class."""
    if bias is None:
        return []
    if bias.is_total and not options.for_model:
        raise InputError(bias.advice(problems))
    return [bias.warning()]


def unmatched_notes(kept: pd.DataFrame, unmatched: pd.DataFrame, options: ReadOptions) -> list[Note]:
    """For a joined sheet's rows that have no slide. Such a sheet often covers more than a study, so none is refused."""
    columns = target_columns(list(kept.columns), options)
    theirs = {plain(name): name for name in unmatched.columns}
    if not columns.targets or any(plain(kept.columns[index]) not in theirs for index in columns.targets.values()):
        return []
    kept = kept.iloc[:, sorted(columns.positions())]
    shared = {name: unmatched[theirs[plain(name)]] for name in kept.columns if plain(name) in theirs}
    rows = pd.DataFrame(shared).reindex(columns=kept.columns, fill_value="")
    rows = rows[~has_no_target(rows, options)]
    both = pd.concat([kept, rows], ignore_index=True)
    bias = find_bias(both, np.arange(len(both)) >= len(kept), options)
    if bias is None:
        return []
    return [warning(f"the rows that match no slide differ from those that do: {bias.finding}.")]


def find_bias(
    table: pd.DataFrame,
    gone: np.ndarray,
    options: ReadOptions,
    owners: np.ndarray | None = None,
    features: pd.DataFrame | None = None,
) -> Bias | None:
    """`gone` marks the rows to leave out. A table of instances also gives each row's bag, and its features."""
    if gone.all() or not gone.any():
        return None
    columns = target_columns(list(table.columns), options)
    rows = _independent_rows(table, list(columns.targets.values()), columns.patients, gone, owners)
    gone = gone[rows]
    table = as_texts(table.iloc[rows])
    targets = columns.targets_in(table)
    if not targets:
        return None
    others = table.drop(columns=table.columns[sorted(columns.used())])
    if features is not None:
        others = features.iloc[rows]
    fill = how_to_fill(targets, gone, others, options, are_features=features is not None)

    findings: list[tuple[float, str]] = []  # each a p-value, and what was found
    for role, cells in targets.items():
        is_known = ~has_no_label(cells, options)
        if _holds_amounts(role, cells[is_known & ~gone], options):
            values = amounts_in(cells)
            if role in options.target_form.durations:
                values[values < 0] = np.nan  # such a time is a code, and says nothing of the patient
            findings += _shift(str(cells.name), values, gone)
            continue
        classes = np.array(options.target_form.classes(role, cells.tolist(), options.positives), object)
        if len(set(classes[is_known & ~gone]) - {""}) < 2:
            # The other state may be a code that has yet to be explained, such as 2.
            classes = np.where(classes == "", [f"{cell!r} in {cells.name!r}" for cell in cells], classes)
        is_known &= classes != ""
        total = _lost_class(cells[is_known], classes[is_known], gone[is_known], fill.remedy, options)
        total = total or _only_one_state(role, cells, classes, is_known, gone, options)
        if total:
            return total
        findings += _changed_shares(classes[is_known], gone[is_known])
    if not findings:
        return None
    p, finding = min(findings)
    if p * len(targets) >= FALSE_ALARMS:
        return None
    return Bias(finding, fill.remedy if fill.has_column else "")


def _independent_rows(
    table: pd.DataFrame, targets: list[int], patients: list[int], gone: np.ndarray, owners: np.ndarray | None
) -> np.ndarray:
    """One row for each patient, or else bag, and target. A patient's slides would overstate the evidence."""
    units = pd.Series(np.arange(len(table)) if owners is None else owners, dtype=object)
    if patients:
        ids = pd.Series(table.iloc[:, patients[0]].to_numpy(), dtype=object)
        units = ("patient " + ids.astype(str)).where(ids.notna() & (ids != ""), units)
    keys = table.iloc[:, targets].reset_index(drop=True).set_axis(range(len(targets)), axis=1)
    return np.flatnonzero(~keys.assign(unit=units, gone=gone).duplicated())


def _holds_amounts(role: str, kept: pd.Series, options: ReadOptions) -> bool:
    form = options.target_form
    if not form.is_one_label:
        return role in form.durations
    named = options.named_task()
    if named:
        return not TASKS[named].has_classes
    distinct = kept.unique()
    return len(distinct) > 2 and np.isfinite(amounts_in(distinct)).mean() > 0.5


def _lost_class(
    cells: pd.Series, classes: np.ndarray, gone: np.ndarray, fill: str, options: ReadOptions
) -> Bias | None:
    remaining = set(classes[~gone])
    no_findings = cells.isin(doubtful_labels(cells.unique().tolist())).to_numpy()
    is_lost = np.array([name not in remaining for name in classes], bool) & ~no_findings
    # A lone censored bag says nothing of how the sheet was filled in, and the task is the same without it.
    if is_lost.sum() < (1 if options.target_form.is_one_label else 2):
        return None
    finding = f"none would be left that is {some(dict.fromkeys(classes[is_lost]))}"
    remedy = fill or "Give the folder and sheets that have what they lack."
    if options.target_form.is_one_label and len(remaining) > 1:
        option = ColumnRemedies(str(cells.name)).leaving_out(cells[is_lost].unique())
        remedy += f" If they are meant to go, say so with {option}."
    return Bias(finding, remedy, is_total=True)


def _only_one_state(
    role: str, cells: pd.Series, classes: np.ndarray, is_known: np.ndarray, gone: np.ndarray, options: ReadOptions
) -> Bias | None:
    """A sheet may mark only the events, or only the censored, and leave the others blank."""
    states = set(classes[is_known])
    if options.target_form.is_one_label or len(states) != 1 or is_known[gone].all():
        return None
    state = states.pop()
    if_false, if_true = options.target_form.classes(role, ["0", "1"], ())
    test = {if_false: "is null", if_true: "is not null"}.get(state)
    if test is None:  # the code is refused where it is read
        return None
    name = str(cells.name)
    option = pasted("--column", f"{sql_name(name)}={sql_name(name)} {test}")
    return Bias(
        f"they are blank in {name!r}, and all the others are {state}",
        f"If a blank stands for the opposite, add {option}. If it is unknown, add "
        f"{pasted('--where', f'{sql_name(name)} is not null')}.",
        is_total=True,
    )


def _changed_shares(classes: np.ndarray, gone: np.ndarray) -> Iterator[tuple[float, str]]:
    """Fisher's exact test of each class against the rest, for too many left out, with Bonferroni's correction."""
    from scipy.stats import hypergeom

    everyone = Counter(classes)
    left_out = Counter(classes[gone])
    count = int(gone.sum())
    if len(everyone) < 2 or count in (0, len(gone)):
        return
    names = list(everyone)
    sizes = np.array([everyone[name] for name in names])
    lost = np.array([left_out[name] for name in names])
    tails = hypergeom.sf(lost - 1, len(gone), sizes, count)
    worst = int(tails.argmin())
    yield (
        float(tails[worst]) * len(names),
        f"{lost[worst]:,} of the {count:,} left out are {names[worst]}, against {sizes[worst] - lost[worst]:,} of the "
        f"{len(gone) - count:,} kept",
    )


def _shift(name: str, values: np.ndarray, gone: np.ndarray) -> Iterator[tuple[float, str]]:
    from scipy.stats import mannwhitneyu

    is_known = np.isfinite(values)
    left_out = values[is_known & gone]
    kept = values[is_known & ~gone]
    if len(left_out) and len(kept) and np.ptp(values[is_known]):
        yield (
            float(mannwhitneyu(left_out, kept).pvalue),
            f"the median of {name!r} is {np.median(left_out):g} among the {len(left_out):,} left out, against "
            f"{np.median(kept):g} among the {len(kept):,} kept",
        )
