from typing import TYPE_CHECKING, Annotated, Any

import typer

from milbench.cli import console
from milbench.cli.options import Json

if TYPE_CHECKING:
    from milbench.models.diagnosis import Diagnosis


def check(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="file.py:Class or a name, with any parameters.")],
    task: Annotated[
        str | None,
        typer.Option(
            "--task",
            metavar="TASK",
            help="binary, multiclass, regression or survival. Default: the first that the model takes.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Try a model on made-up bags: how it is built and called, and whether it works."""
    from milbench.errors import WorkError
    from milbench.evaluation.trying import try_model
    from milbench.models.specs.parsing import parse_model
    from milbench.report.rendering.listings import model_diagnosis

    spec = parse_model(model)
    row = _describe(spec.name, try_model(spec, task))
    if json:
        console.print_json(row)
    else:
        print(model_diagnosis(row, console.width()))
    if not row["works"]:
        raise WorkError(f"{spec.name} fails the check.")


def _describe(name: str, diagnosis: "Diagnosis") -> dict[str, Any]:
    return {
        "model": name,
        "task": diagnosis.task,
        "works": not diagnosis.failures,
        "failures": diagnosis.failures,
        "warnings": diagnosis.warnings,
        "n_parameters": diagnosis.n_parameters,
        "stacked": diagnosis.stacked,
        "notes": diagnosis.notes,
    }
