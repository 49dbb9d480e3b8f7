"""A report as plain text."""

from rich.cells import cell_len, set_cell_size

from milbench.report.content import Report
from milbench.report.layout import fold_name, paragraph, text_table
from milbench.report.ranking import Ranking
from milbench.report.tables import further_tables, score_tables, sentences
from milbench.text import printable


def text_diagram(ranking: Ranking, width: int) -> str:
    """One line per model, at its mean rank. The columns on the right join those that the test cannot tell apart."""
    models = list(ranking.mean_ranks)
    groups = [[models.index(name) for name in group] for group in ranking.groups if len(group) > 1]
    names = min(max(cell_len(printable(name)) for name in models) + 1, width // 3)
    room = max(width - names - 9 - 16, 1)
    gap = " " if 2 * len(groups) <= room else ""
    hidden, groups = len(groups[room:]), groups[:room]
    axis = max(min(width - names - 9 - len(groups) * len(gap + "#"), 50), 8)

    def place(rank: float) -> int:
        return round((rank - 1) / (len(models) - 1) * (axis - 1))

    lines = [" " * (names + 7) + "1" + str(len(models)).rjust(axis - 1)]
    if (critical := ranking.critical_difference) is not None:
        length = place(1 + critical) + 1
        ruler = "|" + "-" * (axis - 2) + ">" if length > axis else "|" + "-" * max(length - 2, 0) + "|"
        lines.append(f"{'CD':<{names}}{critical:5.2f}  {ruler}")
    for row, (name, rank) in enumerate(ranking.mean_ranks.items()):
        bars = "".join(("#" if row in group else ":" if group[0] < row < group[-1] else " ") + gap for group in groups)
        first, *rest = fold_name(printable(name), names - 1)
        lines += [
            f"{set_cell_size(first, names)}{rank:5.2f}  {('.' * place(rank) + 'o').ljust(axis, '.')}  {bars}".rstrip(),
            *rest,
        ]
    against = f"from {ranking.control}" if ranking.control else "from each other"
    legend = f"Mean ranks; 1 is best. Models with # in one column do not differ significantly {against}."
    if hidden:
        legend += f" {hidden} more groups are in --format json."
    return paragraph(legend, width) + "\n" + "\n".join(lines)


def render_text(report: Report, width: int) -> str:
    blocks = [text_table(table, width) for table in score_tables(report)]
    if report.ranking:
        blocks.append(text_diagram(report.ranking, width))
    blocks += [text_table(table, width) for table in further_tables(report)]
    return "\n\n".join([*blocks, "\n".join(paragraph(sentence, width) for sentence in sentences(report))]) + "\n"
