"""Whom a report credits for its models, datasets and tests."""

from milbench.data.catalogue.entries import catalogue
from milbench.report.content.sections import Report

_TESTS = "Tests across datasets: Demsar 2006, Statistical comparisons of classifiers over multiple data sets."


def citations(report: Report) -> list[str]:
    # Importing every model takes a moment, which only this part of a report needs.
    from milbench.models.specs.registry import registry

    cells = [cell for section in report.sections for cell in section.cells if section.shows(cell)]
    papers = {entry.model.__qualname__: entry.model.paper for entry in registry().values()}
    credited: dict[str, list[str]] = {}
    for cell in cells:
        paper = papers.get(cell.identity["method"])
        is_users_code = bool(cell.identity["source"])
        if paper and not is_users_code:
            credited.setdefault(paper, []).append(cell.model)
    for cell in cells:
        entry = catalogue().get(cell.source)
        if entry:
            credited.setdefault(entry.citation, []).append(cell.dataset)
    lines = [f"{', '.join(dict.fromkeys(names))}: {source}." for source, names in credited.items()]
    return [*lines, _TESTS]
