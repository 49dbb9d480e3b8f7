"""A report as plain text."""

from rich.cells import cell_len, set_cell_size

from milbench.report.content import tables, verdicts
from milbench.report.content.report import Report, Section
from milbench.report.rendering.layout import fold_name, number, paragraph, text_table
from milbench.report.statistics.ranking import Ranking
from milbench.text import printable

LEADERBOARD_LINES, USUAL_WIDTH = 120, 100
ELSEWHERE = "--format markdown or html has each dataset's figures and every note; --variants ranks variants too."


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


def _paragraphs(sentences: list[str], width: int) -> str:
    return "\n".join(paragraph(sentence, width) for sentence in sentences)


def _joined(blocks: list[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_text(report: Report, width: int) -> str:
    if report.request.entrants:
        return _leaderboards(report, width)
    blocks = []
    for section in report.sections:
        blocks += [text_table(table, width) for table in tables.main_tables(section, report)]
        if section.ranking:
            blocks.append(text_diagram(section.ranking, width))
        blocks += [text_table(table, width) for table in tables.pairwise_tables(section)]
        blocks.append(_paragraphs(verdicts.section_sentences(section, report), width))
    blocks += [text_table(table, width) for table in tables.published_tables(report)]
    return _joined([*blocks, _paragraphs([*verdicts.closing_sentences(report), *report.warnings], width)])


def _leaderboards(report: Report, width: int) -> str:
    """The user's standing and the boards. Further tables, and the last notes, are shown as far as there is room."""
    blocks, details = [_paragraphs([*verdicts.standings(report), *report.warnings], width)], []
    for section in report.sections:
        if boards := tables.board_tables(section, with_baselines=len(report.sections) == 1):
            blocks.append(text_table(boards[0], width) + "\n" + _paragraphs(_summary(section, report), width))
            details += [text_table(table, width) for table in tables.figure_tables(section)]
        else:
            blocks += [text_table(table, width) for table in tables.figure_tables(section)]
            blocks.append(_paragraphs(section.notes, width))
        blocks += [text_table(table, width) for table in tables.ablation_tables(section, report)]
        details += [text_table(table, width) for table in tables.pairwise_tables(section)]
        if section.ranking and len(report.sections) == 1 and any(p["significant"] for p in section.ranking.pairs):
            details.append(text_diagram(section.ranking, width))
    blocks += [text_table(table, width) for table in tables.published_tables(report)]
    notes = verdicts.closing_sentences(report)

    def text(more: list[str], sentences: list[str], room: int = width) -> str:
        closing = [*sentences, ELSEWHERE]
        return _joined(
            [*blocks, *more, _paragraphs(closing if len(report.sections) == 1 else [" ".join(closing)], room)]
        )

    if len(report.sections) == 1:
        shown = list[str]()
        for detail in details:
            if text([*shown, detail], notes).count("\n") <= LEADERBOARD_LINES:
                shown.append(detail)
        return text(shown, notes)
    while len(notes) > 1 and text([], notes, max(width, USUAL_WIDTH)).count("\n") > LEADERBOARD_LINES:
        notes.pop()
    return text([], notes)


def _summary(section: Section, report: Report) -> list[str]:
    """What is said under a board. Where several boards share the room, it is one short paragraph."""
    assert section.board is not None
    coverage, alpha = verdicts.coverage(section, most=3), report.request.method.alpha
    if len(report.sections) == 1:
        tests = (
            verdicts.verdict(section.ranking, 2, 4) if section.ranking else verdicts.significance(section, alpha, 2, 4)
        )
        return [*verdicts.shortcuts(section), *coverage, *tests, *section.notes]
    means = tables.board_means(section, section.board, section.baselines, section.scores[0].metric.name)
    figures = (f"{name} {number(mean)}" for name, mean in zip([*section.baselines, "trivial"], means, strict=True))
    tests = verdicts.significance(section, alpha, most_clauses=1, most_names=2)
    return [" ".join([f"Baselines: {', '.join(figures)}.", *coverage, *tests, *section.notes])]
