"""What a caption says of its table's figures and marks, and the notes under the table."""

import re
from collections.abc import Iterable

from milbench.folds import CrossValidation
from milbench.identities import TUNED
from milbench.report.content.grid import SECOND_BEST, WARNED
from milbench.report.content.paper.credits import dataset_credit, for_a_reader, method_credit
from milbench.report.content.paper.grid import BETTER, WORSE, PaperTable
from milbench.results.cell import Cell

MOST_WARNINGS = 3  # under a table, which must have room on the page


def folds_in_words(protocol: CrossValidation) -> str:
    repeats = "" if protocol.repeats == 1 else f"{protocol.repeats} repeats of "
    return f"{repeats}{protocol.folds} folds"


def legend(table: PaperTable, protocol: CrossValidation | None) -> list[str]:
    """Clauses on the intervals, the bold type and the names. Each is there only if the table has what it explains."""
    clauses = []
    figures = "".join(entry.text for entry in table.figures())
    if protocol and "±" in figures:
        clauses.append(f"mean ± 95% interval over {folds_in_words(protocol)}")
    elif protocol and "[" in figures:
        clauses.append("95% bootstrap intervals on the test set in brackets")
    marks = {entry.mark for entry in table.figures()} - {None}
    if marks:
        clauses.append("best in bold, second best underlined" if SECOND_BEST in marks else "best in bold")
    names = [heading.name for heading in table.header] + [row[0] for row in table.rows()]
    if any(TUNED in name.text for name in names):
        clauses.append(f"{TUNED}: tuned on inner folds")
    return clauses


def in_brackets(alpha: float, test: str) -> str:
    return f"(\N{GREEK SMALL LETTER ALPHA}={alpha:g}; {test})"


def signs_sentence(table: PaperTable, control: str, test: str, alpha: float) -> str:
    """`test` names the test and its correction."""
    if any(entry.sign for entry in table.figures()):
        return f"{WORSE}/{BETTER}: significantly worse/better than {control} {in_brackets(alpha, test)}."
    return f"No figure differs significantly from that of {control} {in_brackets(alpha, test)}."


def warning_notes(warnings: list[str]) -> list[str]:
    """A warning's later sentences tell the author what to do, which is nothing for a reader."""
    notes = [f"Warnings ({WARNED}):"]
    notes += [re.split(r"(?<=\.) (?=[A-Z])", for_a_reader(warning))[0] for warning in warnings[:MOST_WARNINGS]]
    if len(warnings) > MOST_WARNINGS:
        notes.append(f"Not shown: {len(warnings) - MOST_WARNINGS} more.")
    return notes


def explain_methods(table: PaperTable, cells: Iterable[Cell]) -> None:
    credits = dict.fromkeys(method_credit(cell) for cell in cells)
    legends = [f"{credit.name}: {credit.legend}" for credit in credits if credit and credit.legend]
    if legends:
        table.notes.append("; ".join(legends) + ".")


def credit_data(table: PaperTable, cells: Iterable[Cell]) -> None:
    """Cite the cells' datasets under the table, and explain their headings."""
    credits = [dataset_credit(cell) for cell in {cell.dataset: cell for cell in cells}.values()]
    legends = dict.fromkeys(legend for credit in credits for legend in credit.legends)
    if legends:
        table.notes.append("; ".join(legends) + ".")
    cites = {key for credit in credits for key in credit.cites}
    if cites:
        table.sources["Data"] = sorted(cites)  # by author, so that the numbers ascend in most styles
