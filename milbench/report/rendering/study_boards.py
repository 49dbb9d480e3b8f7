"""A study's board in each format but LaTeX."""

from dataclasses import asdict

from milbench.report.content.sections import Report
from milbench.report.content.study import sentences as study_sentences
from milbench.report.content.study.board import Column, Row, StudyBoard
from milbench.report.content.study.tables import summary_table, task_table
from milbench.report.content.warnings import labelled, report_warnings
from milbench.report.rendering.exports import json_content, json_text
from milbench.report.rendering.layout import paragraphs, text_table
from milbench.report.rendering.markdown import markdown_table, markdown_text
from milbench.results.reference import is_reference
from milbench.text import to_csv

_GAIN_PARTS = ("value", "low", "high", "p")
ELSEWHERE = "--format markdown or html has each task's intervals and every warning; --diagram draws the ranks."


def render_board(report: Report, board: StudyBoard, kind: str, width: int) -> str:
    if kind == "text":
        return _text(report, board, width)
    return {"markdown": _markdown, "html": _html, "csv": _csv, "json": _json}[kind](report, board)


def _closing(report: Report, board: StudyBoard) -> list[str]:
    of_rows = dict.fromkeys(note for section in report.sections for note in section.notes)
    design = report.sections[0].design
    if not report.request.pooled:
        design += " A task's ± is its 95% interval (Nadeau-Bengio)."
    return [*study_sentences.methods(board), design, *of_rows, *report.notes]


def _text(report: Report, board: StudyBoard, width: int) -> str:
    # As on any leaderboard, there is room to spell out only the warnings about the user's own runs.
    ran = {cell.model for section in report.sections for cell in section.cells if not is_reference(cell)}
    warnings = labelled(report_warnings(report, models=ran))
    if report_warnings(report):
        warnings.append("! marks a figure that rests on a result with a warning.")
    blocks = [
        paragraphs(study_sentences.standings(board) + report.warnings, width),
        text_table(summary_table(board), width),
        paragraphs(study_sentences.findings(board) + study_sentences.all_pairs(board), width),
        paragraphs(board.caveats, width),
        text_table(task_table(board, with_intervals=False), width),
        paragraphs([*warnings, *_closing(report, board), ELSEWHERE], width),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown(report: Report, board: StudyBoard) -> str:
    found = study_sentences.findings(board) + study_sentences.all_pairs(board)
    blocks = [
        *map(markdown_text, study_sentences.standings(board) + report.warnings),
        markdown_table(summary_table(board)),
        *map(markdown_text, found + board.caveats),
        markdown_table(task_table(board)),
        *map(markdown_text, labelled(report_warnings(report)) + _closing(report, board)),
    ]
    return "\n\n".join(blocks) + "\n"


def _html(report: Report, board: StudyBoard) -> str:
    from milbench.report.rendering import page  # matplotlib is slow to import

    parts = [
        page.paragraphs(study_sentences.standings(board), "lead"),
        page.paragraphs(report.warnings, "warning"),
        page.html_table(summary_table(board, short_sizes=False)),  # its columns sort by their digits
        page.paragraphs(study_sentences.findings(board)),
        page.paragraphs(board.caveats, "warning"),
        page.html_table(task_table(board)),
        page.paragraphs(labelled(report_warnings(report)), "warning"),
    ]
    if board.ranking:
        parts.append(page.mean_ranks(board.ranking, [row.model for row in board.rows if row.own], report.qualifier))
        parts.append(page.paragraphs(study_sentences.all_pairs(board)))
    for section in report.sections:
        parts += page.each_dataset(section)
    return page.whole_page(parts, _closing(report, board), report)


def _csv(report: Report, board: StudyBoard) -> str:
    """One row per model."""
    records = [_flat_row(report, board, row) for row in board.rows]
    return to_csv([list(records[0]), *(list(record.values()) for record in records)])


def _flat_row(report: Report, board: StudyBoard, row: Row) -> dict[str, object]:
    record: dict[str, object] = {"model": row.model, "place": row.place, "mean_rank": row.mean_rank}
    record[f"p against {board.control}"] = row.p
    for name, gain in (("gain", row.gain), ("real_gain", row.real_gain)):
        for part in _GAIN_PARTS:
            record[f"{name}_{part}".removesuffix("_value")] = getattr(gain, part) if gain else None
    record["n_parameters"] = row.n_parameters
    record["multiplications"] = row.multiplications
    for column, figure in zip(board.columns, row.figures, strict=True):
        heading = f"{column.dataset} {column.metric.name}"
        record[heading] = figure.value if figure else None
        record[f"{heading} interval"] = figure.half if figure else None
    record["warnings"] = " | ".join(report_warnings(report, models=[row.model]))
    return record


def _json(report: Report, board: StudyBoard) -> str:
    content = json_content(report)
    if board.ranking:
        ranking = asdict(board.ranking) | {"task": None, "protocol": asdict(board.protocol), "splitting": None}
        content |= {"ranking": ranking, "rankings": [ranking]}
    content["board"] = {
        "study": board.study,
        "yardstick": board.yardstick,
        "control": board.control,
        "alpha": board.alpha,
        "columns": [_column_record(column) for column in board.columns],
        "rows": [_row_record(row) for row in board.rows],
        "findings": study_sentences.findings(board) + study_sentences.all_pairs(board),
        "caveats": board.caveats,
        "methods": study_sentences.methods(board),
    }
    return json_text(content)


def _column_record(column: Column) -> dict[str, object]:
    return asdict(column) | {"metric": column.metric.name}


def _row_record(row: Row) -> dict[str, object]:
    record = asdict(row)
    del record["model_id"]
    del record["qualifier"]
    return record
