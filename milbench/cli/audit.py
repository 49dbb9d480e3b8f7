import typer

from milbench.cli import console
from milbench.cli.devices import Device
from milbench.cli.options import DataAccess, Datasets, Folds, Jobs, Json, Models, Repeats, Seed, reads_data

_LEGEND = (
    "Only the honest figure estimates accuracy on new bags. The next columns are what the same fits would claim with "
    "the threshold or the checkpoint (best of 100) chosen on the test fold, with scaling fitted on all bags, and with "
    "all that apply. They show what such choices are worth, not how any published figure was obtained. None is stored."
)


@reads_data
def audit(
    data: DataAccess,
    models: Models,
    datasets: Datasets,
    folds: Folds = 10,
    repeats: Repeats = 5,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
    device: Device = "cpu",
) -> None:
    """Show what choosing on the test fold would have claimed."""
    from milbench.evaluation.audit import FIGURES, audit_cells
    from milbench.evaluation.planning import plan_cells
    from milbench.evaluation.settings import Settings
    from milbench.folds import Protocol
    from milbench.models.parsing import choose_models
    from milbench.report.layout import Table, number, paragraph, text_table
    from milbench.report.published import published_accuracy

    settings = Settings(protocol=Protocol(folds, repeats, seed), jobs=jobs, device=device, options=data.options)
    specs = choose_models(models)
    plans = plan_cells(specs, datasets, settings, data.sources)
    plans = [plan for spec in specs for plan in plans if plan.spec is spec]
    rows = audit_cells(plans, settings, console.progress())
    for row, plan in zip(rows, plans, strict=True):
        row["published"] = published_accuracy(row["model"], plan.cell.source)
    if json:
        console.print_json(rows)
    else:
        header = ["dataset", "honest", "threshold", "checkpoint", "scaling", "all", "published"]
        for spec in specs:
            body = [
                [row["dataset"], *(number(row[key]) for key in (*FIGURES, "published"))]
                for row in rows
                if row["model"] == spec.name
            ]
            print(
                text_table(Table(f"Accuracy of {spec.name}, {settings.protocol}", header, body), console.width()) + "\n"
            )
        print(paragraph(_LEGEND, console.width()))
    if any(row["error"] for row in rows):
        raise typer.Exit(1)
