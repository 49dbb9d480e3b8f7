"""What `reproduce` prints: a paper's tables and diagrams, for a terminal."""

from milbench.folds import CrossValidation
from milbench.report.content.published import CITATIONS
from milbench.report.content.replication import Replication, paper_table, table_notes
from milbench.report.rendering.layout import paragraph, text_table
from milbench.report.rendering.terminal import text_diagram
from milbench.report.selection.leaderboard import provenance
from milbench.results.cell import Cell


def replications_text(replications: list[Replication], cells: list[Cell], protocol: CrossValidation, width: int) -> str:
    citation = CITATIONS[replications[0].experiment.paper]
    blocks = [paragraph(citation, width)]
    for replication in replications:
        table = text_table(paper_table(replication), width)
        blocks.append(_with_notes(table, table_notes(replication), width))
        for diagram in replication.diagrams:
            drawing = text_diagram(diagram.ranking, width)
            blocks.append(_with_notes(f"{diagram.title}\n{drawing}", diagram.notes, width))
    legend = (
        f"Ours: {protocol}, with each model's defaults and no tuning. Published figures are on the paper's own "
        "folds; (-) marks one that it lacks or that could not be read."
    )
    blocks.append(_with_notes(paragraph(legend, width), provenance(cells), width))
    return "\n\n".join(blocks)


def _with_notes(text: str, notes: list[str], width: int) -> str:
    paragraphs = [paragraph(note, width) for note in notes]
    return "\n".join([text, *paragraphs])
