"""Which of the shipped results a report is set among, and the cells of a study's board."""

import shlex
from dataclasses import dataclass, replace

from milbench.data.catalogue.entries import expand_suites, suites
from milbench.errors import InputError, some
from milbench.identities import ModelId
from milbench.report.selection.cells import Filter
from milbench.report.selection.leaderboard import select_with_reference
from milbench.results.cell import Cell
from milbench.results.reference import NOT_RUN, STUDY_PROTOCOL


@dataclass(frozen=True)
class BoardStudy:
    name: str  # of the study, and of the suite that holds its tasks
    yardstick: str
    caveats: tuple[str, ...]

    @property
    def command(self) -> str:
        return f"milbench report --reference --dataset {self.name}"

    def datasets(self) -> list[str]:
        return suites()[self.name]

    def run_command(self, model: ModelId) -> str:
        # A label hides what was typed, and a numbered copy was typed without its number.
        typed = "MODEL" if model.label else shlex.quote(replace(model, tuned=False, copy=1, shown="").name)
        return f"milbench run --study {self.name} --model {typed}" + (" --tune" if model.tuned else "")


PATHOLOGY = BoardStudy(
    "pathology",
    yardstick="probe",
    caveats=(
        "The real tasks were chosen where a linear probe works, which favours that probe.",
        "The instances are large regions, some 40 per slide, not thousands of small patches.",
        "The built-in methods are reimplementations, at their defaults unless a row says otherwise. "
        "The slide-level ones share one training recipe.",
    ),
)


def study_asked_for(wanted: Filter) -> BoardStudy | None:
    names = {name.lower() for name in wanted.datasets}
    if PATHOLOGY.name not in names:
        return None
    if len(names) > 1:
        raise InputError(f"The board of {PATHOLOGY.name} has its own tasks and protocol. Give no other --dataset.")
    return PATHOLOGY


def reference_for(wanted: Filter, usual: list[Cell], of_studies: list[Cell]) -> list[Cell]:
    """The shipped cells of the usual protocol, unless the other one, or a dataset that only it has, is asked for."""
    asked = set(expand_suites(wanted.datasets))
    theirs = {cell.dataset for cell in of_studies}
    only_theirs = (asked & theirs) - {cell.dataset for cell in usual}
    if only_theirs and asked - theirs:
        raise InputError(
            f"The results on {some(sorted(only_theirs))} ship under another protocol than those on "
            f"{some(sorted(asked - theirs))}. Ask for each in a report of its own."
        )
    names_their_protocol = of_studies and wanted.allows(STUDY_PROTOCOL) and not wanted.allows(usual[0].protocol)
    return of_studies if only_theirs or names_their_protocol else usual


def apart_from_studies(own: list[Cell], usual: list[Cell], of_studies: list[Cell]) -> list[Cell]:
    """Without the user's cells that belong on a study's board, and that the usual boards would call misfits."""
    theirs = {cell.dataset for cell in of_studies}
    only_theirs = theirs - {cell.dataset for cell in usual}

    def belongs(cell: Cell) -> bool:
        return cell.dataset in only_theirs or (cell.dataset in theirs and cell.protocol == STUDY_PROTOCOL)

    return [cell for cell in own if not belongs(cell)]


def select_for_board(
    study: BoardStudy, stored: list[Cell], shipped: list[Cell], wanted: Filter
) -> tuple[list[Cell], list[str], list[str], list[str]]:
    """The board's cells, the models among them that the user added, notes, and warnings about models left out."""
    shipped = [cell for cell in shipped if cell.dataset in study.datasets()]
    if not shipped:
        raise InputError(f"This copy of milbench has no results of the study {study.name}. Install it again.")
    stored = [cell for cell in stored if cell.dataset in study.datasets()]
    comparable = [cell for cell in stored if cell.protocol == STUDY_PROTOCOL]
    present = {cell.model for cell in comparable + shipped}
    left_out = {cell.model: cell for cell in stored if cell.model not in present}
    warnings = [
        f"{model} is not on the board: it was run with {cell.protocol}, and the board has {STUDY_PROTOCOL}. "
        f"Run `{study.run_command(cell.model_id)}`."
        for model, cell in left_out.items()
    ]
    if left_out.keys() & set(wanted.models):
        raise InputError(" ".join(warnings))
    if wanted.models:
        wanted = replace(wanted, models=[*wanted.models, study.yardstick])
    cells, own, notes = select_with_reference(comparable, shipped, wanted)
    tried = {cell.model for cell in cells if cell.status != NOT_RUN}
    untried = {cell.model: cell.model_id for cell in cells if cell.model not in tried}
    if untried:
        command = study.run_command(next(iter(untried.values())))
        notes.insert(0, f"No results ship for {some(untried, 12)}. To add one, run it, as with `{command}`.")
    return [cell for cell in cells if cell.model in tried], own, notes, warnings
