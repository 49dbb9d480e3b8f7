"""Print the pathology board as Markdown from the shipped results: in short for the README, or in full."""

import argparse
from pathlib import Path

from milbench.report.content.drafts import Query, draft_on_cells
from milbench.report.content.sections import Request
from milbench.report.content.study import sentences as study_sentences
from milbench.report.content.study.tables import summary_table
from milbench.report.rendering.markdown import markdown_table, markdown_text
from milbench.report.rendering.plotting.pictures import rank_diagram, save_picture
from milbench.report.rendering.study_boards import render_board
from milbench.report.selection.cells import Filter
from milbench.report.selection.studies import PATHOLOGY

LEGEND = "† marks a significant difference from probe, and ! a rank that rests on a result with a warning."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="only the ranks, gains and sizes, and what they show")
    parser.add_argument("--diagram", type=Path, help="also draw the critical-difference diagram into this file")
    arguments = parser.parse_args()
    wanted = Filter(datasets=[PATHOLOGY.name])
    query = Query(Request(), wanted, metrics=(), task=None, names=())
    report = draft_on_cells([], [], query, reference=True, variants=False).build()
    board = report.study
    if arguments.short:
        table = summary_table(board)
        sentences = " ".join([*report.warnings, *study_sentences.findings(board), *board.caveats, LEGEND])
        print(markdown_table(table), markdown_text(sentences), sep="\n\n")
    else:
        print(render_board(report, board, "markdown", width=0), end="")
    if arguments.diagram:
        save_picture(rank_diagram(board.ranking), arguments.diagram)


if __name__ == "__main__":
    main()
