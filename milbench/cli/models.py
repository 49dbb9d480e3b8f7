import inspect
from typing import TYPE_CHECKING, Annotated, Any

import typer

from milbench.cli import console
from milbench.cli.options import Json

if TYPE_CHECKING:
    from milbench.models.specs.spec import Spec


def models(
    name: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="A model or group. Default: all.")] = None,
    json: Json = False,
) -> None:
    """List the models, or give one's paper, parameters and departures from the paper."""
    from milbench.models.specs.parsing import choose_models
    from milbench.models.specs.registry import groups, plugins, registry
    from milbench.report.rendering.listings import model_details, model_list

    specs = choose_models([name] if name else [*registry(), *plugins()])
    rows = [_describe(spec) for spec in specs]
    if json:
        console.print_json(rows)
    elif len(rows) > 1:
        print(model_list(rows, list(groups()), console.width()))
    else:
        print(model_details(rows[0], console.width()))


def _describe(spec: "Spec") -> dict[str, Any]:
    from milbench.models.parameters import as_json
    from milbench.models.specs.spec import resolved_parameters

    return {
        "name": spec.name,
        "summary": inspect.cleandoc(spec.own_class.__doc__ or "").partition("\n")[0],
        "tasks": spec.model.supported_tasks(),
        "one_against_rest": any(map(spec.model.one_against_rest, spec.model.supported_tasks())),
        "paper": spec.model.paper,
        "departures": spec.model.departures,
        "parameters": resolved_parameters(spec.model),
        "allowed": spec.allowed(),
        "grid": {key: as_json(values) for key, values in spec.grid().items()},
        "presets": dict(spec.model.presets),
    }
