"""The warnings about the cells of a report, each said once, with the figures that it concerns."""

from collections.abc import Collection, Iterator

from milbench.errors import some
from milbench.report.content.sections import Report, ResultRow, Section
from milbench.results.cell import Cell
from milbench.results.warnings import data_warnings

MOST_NAMES = 12


def report_warnings(report: Report, models: Collection[str] | None = None) -> list[str]:
    """A study has one board, so its sections share their warnings."""
    if report.study:
        return _warnings(report.sections, None, models)
    return [line for section in report.sections for line in section_warnings(section, models=models)]


def section_warnings(
    section: Section, datasets: Collection[str] | None = None, models: Collection[str] | None = None
) -> list[str]:
    return _warnings([section], datasets, models)


def _warnings(sections: list[Section], datasets: Collection[str] | None, models: Collection[str] | None) -> list[str]:
    """Of the cells that the tables show, or some of them. Those about data come first, and name no model."""
    about_data: dict[str, dict[str, None]] = {}  # each text's datasets
    about_models: dict[str, dict[str, list[str]]] = {}  # each text's models, by dataset
    for cell, row in _shown(sections):
        is_wanted = (datasets is None or cell.dataset in datasets) and (models is None or cell.model in models)
        if not (row["warnings"] and is_wanted):
            continue
        of_data = data_warnings(cell)
        for text in row["warnings"]:
            if text in of_data:
                about_data.setdefault(text, {})[cell.dataset] = None
            else:
                about_models.setdefault(text, {}).setdefault(cell.dataset, []).append(cell.model)
    lines = [f"{some(names, MOST_NAMES)}: {text}" for text, names in about_data.items()]
    return lines + [f"{_cells(by_dataset)}: {text}" for text, by_dataset in about_models.items()]


def _shown(sections: list[Section]) -> Iterator[tuple[Cell, ResultRow]]:
    for section in sections:
        for cell, row in zip(section.cells, section.results, strict=False):  # a file of scores has no cells
            if section.shows(cell):
                yield cell, row


def _cells(models_by_dataset: dict[str, list[str]]) -> str:
    """Datasets with the same models share a clause."""
    datasets_by_models: dict[str, list[str]] = {}
    for dataset, models in models_by_dataset.items():
        datasets_by_models.setdefault(some(models, MOST_NAMES), []).append(dataset)
    return "; ".join(f"{models} on {some(datasets, MOST_NAMES)}" for models, datasets in datasets_by_models.items())


def labelled(warnings: list[str]) -> list[str]:
    """As they stand under a table, where they explain its marks."""
    return [f"Warning (!): {warning}" for warning in warnings]
