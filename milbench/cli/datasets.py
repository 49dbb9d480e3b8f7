from dataclasses import replace
from typing import Annotated, Any

import typer

from milbench.cli import console
from milbench.cli.options import DataAccess, Json, reads_data

_COUNTS = ("bags", "instances", "features")


@reads_data
def datasets(
    data: DataAccess,
    names: Annotated[list[str] | None, typer.Argument(metavar="[DATASET|SUITE|PATH]...", help="Default: all.")] = None,
    json: Json = False,
) -> None:
    """Describe the catalogue, or read and check your own data."""
    from milbench.data.catalogue.describing import describe_dataset
    from milbench.data.catalogue.entries import BUILT_IN, expand_suites, suites
    from milbench.report.content.grid import Table
    from milbench.report.rendering.layout import paragraph, text_table

    wanted, options = expand_suites(names or ["all", *BUILT_IN]), replace(data.options, need_labels=False)
    rows = [describe_dataset(name, options, data.sources, in_depth=len(wanted) == 1) for name in wanted]
    if json:
        console.print_json(rows)
        return
    if listed := [row for row in rows if "sizes" not in row and len(rows) > 1]:
        body = [
            [
                row["name"],
                row["task"],
                _targets(row),
                *(f"{row[key]:,}" for key in _COUNTS),
                "yes" if row["cached"] else "no",
            ]
            for row in listed
        ]
        print(text_table(Table("", ["dataset", "task", "targets", *_COUNTS, "cached"], body), console.width()))
        print(
            paragraph(
                f"Suites: {', '.join(suites())}. `milbench datasets NAME` gives a source and citation.", console.width()
            )
        )
    for row in rows:
        if row not in listed:
            _print_details(row)


def _targets(row: dict[str, Any]) -> str:
    if row["classes"]:
        return f"{len(row['classes']):,} classes"
    if row["target_range"]:
        return "from {:g} to {:g}".format(*row["target_range"])
    return ", ".join(f"{row[key]:,} {key}" for key in ("positive", "events") if row[key] is not None)


def _print_details(row: dict[str, Any]) -> None:
    from milbench.text import printable

    counts = [f"{row[key]:,} {key}" for key in _COUNTS]
    lines = [f"{row['name']}: " + ", ".join(filter(None, [counts[0], _targets(row), *counts[1:]]))]
    if row["task"]:
        lines.append(f"Task: {row['task']}")
    if row["classes"] and row["cached"] is not None:  # of a user's file, the notes say it
        lines.append("Bags per class: " + ", ".join(f"{name} {count:,}" for name, count in row["classes"].items()))
    if "sizes" in row:
        lines.append("Instances per bag: " + ", ".join(f"{name} {value:,g}" for name, value in row["sizes"].items()))
    lines += [f"Source: {source}" for source in row["sources"]]
    lines += [f"{key.capitalize()}: {row[key]}" for key in ("citation", "terms") if row[key]]
    if row["cached"] is not None:
        lines.append(f"Cached: {'yes' if row['cached'] else 'no'}")
    lines += [*row["notes"], *(f"Warning: {warning}" for warning in row.get("warnings", []))]
    if row.get("warnings") == []:
        lines.append("The checks found nothing.")
    print("\n".join(map(printable, lines)))
