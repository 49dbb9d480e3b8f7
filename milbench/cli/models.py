import inspect
from typing import Annotated, Any

import typer

from milbench.cli import console
from milbench.cli.options import Json


def models(
    name: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="A model or group. Default: all.")] = None,
    json: Json = False,
) -> None:
    """List the models, or give one's paper, parameters and departures from the paper."""
    from milbench.models.specs.parsing import choose_models
    from milbench.models.specs.registry import groups, plugins, registry
    from milbench.report.rendering.layout import Table, paragraph, text_table

    specs = choose_models([name] if name else [*registry(), *plugins()])
    rows, width = [_describe(spec) for spec in specs], console.width()
    if json:
        console.print_json(rows)
    elif len(rows) > 1:
        column = max(len(row["name"]) for row in rows) + 2
        for row in rows:
            print(
                row["name"].ljust(column)
                + paragraph(f"{row['summary']} [{_tasks(row)}]", max(width, column + 20), " " * column).lstrip()
            )
        print("\n" + paragraph(f"Groups: {', '.join(groups())}. `milbench models NAME` says more.", width))
    else:
        row = rows[0]
        grid = "; ".join(f"{key} in {', '.join(map(str, values))}" for key, values in row["grid"].items())
        lines = {
            row["name"]: row["summary"],
            "Tasks": _tasks(row),
            "Paper": row["paper"],
            "Departures": row["departures"],
        }
        lines |= {"Grid for --tune": grid, "Presets": ", ".join(row["presets"])}
        print("\n".join(paragraph(f"{title}: {text}", width) for title, text in lines.items() if text) + "\n")
        body = [
            [key, "none" if value is None else str(value), row["allowed"].get(key, "")]
            for key, value in row["parameters"].items()
        ]
        print(text_table(Table("", ["parameter", "default", "allowed"], body, labels=3), width))


def _tasks(row: dict[str, Any]) -> str:
    listed = ", ".join(row["tasks"])
    return f"{listed} by one against the rest" if row["one_against_rest"] and len(row["tasks"]) == 2 else listed


def _describe(spec: Any) -> dict[str, Any]:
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
