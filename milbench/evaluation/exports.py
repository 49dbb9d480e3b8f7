"""Out-of-fold scores as CSV."""

from collections.abc import Sequence

from milbench.data.units import patients_of
from milbench.evaluation.planning import Plan
from milbench.results.cell import FoldResult
from milbench.results.patients import by_patient
from milbench.text import to_csv


def scores_csv(plans: Sequence[Plan]) -> str:
    rows: list[dict[str, object]] = []
    added: list[dict[str, object]] = []  # what each row says of its patient
    for plan in plans:
        cell = plan.cell
        patients = by_patient(cell)
        for fold in cell.ordered():
            place = {"model": cell.model, "dataset": cell.dataset, "repeat": fold.repeat, "fold": fold.fold}
            columns = {
                "bag": plan.data.bags.ids[fold.test],
                **cell.task.target_columns(cell.labels[fold.test], cell.class_names),
                **cell.task.score_columns(fold.scores, cell.class_names),
            }
            lists = [values.tolist() for values in columns.values()]
            for line in zip(*lists, strict=True):
                rows.append(place | dict(zip(columns, line, strict=True)))
            if patients is None:
                added += [{} for _ in fold.test]
            else:
                added += _patient_columns(plan, fold, patients.folds.get((fold.repeat, fold.fold)))
    # Each task has columns of its own. Those of patients come last, so that the others keep their places.
    header = list(dict.fromkeys(name for row in rows + added for name in row))
    rows = [row | more for row, more in zip(rows, added, strict=True)]
    header = header or ["model", "dataset", "repeat", "fold", "bag", "label", "score"]
    lines = [[row.get(name) for name in header] for row in rows]
    return to_csv([header, *lines])


def _patient_columns(plan: Plan, fold: FoldResult, patients_fold: FoldResult | None) -> list[dict[str, object]]:
    """Each test bag's patient, with that patient's score if they have one."""
    cell = plan.cell
    names = patients_of(plan.data.bags)
    assert names is not None and cell.patients is not None
    scores: dict[int, dict[str, object]] = {}  # by patient
    if patients_fold is not None:
        for heading, values in cell.task.score_columns(patients_fold.scores, cell.class_names).items():
            for patient, value in zip(patients_fold.test.tolist(), values.tolist(), strict=True):
                scores.setdefault(patient, {})[f"patient_{heading}"] = value
    return [{"patient": str(names[bag]), **scores.get(cell.patients[bag], {})} for bag in fold.test]
