from typing import Annotated

import typer
from typer import Option

from milbench.cli import console
from milbench.cli.devices import Device
from milbench.cli.options import (
    DataAccess,
    Datasets,
    Folds,
    Jobs,
    Json,
    Models,
    Repeats,
    Seed,
    Splits,
    TestRole,
    reads_data,
    typed,
)


@reads_data
def audit(
    data: DataAccess,
    context: typer.Context,
    models: Models,
    datasets: Datasets,
    metric: Annotated[str | None, Option(help="The metric to audit. Default: the task's first.")] = None,
    folds: Folds = 10,
    repeats: Repeats = 5,
    seed: Seed = 0,
    splits: Splits = None,
    test_role: TestRole = None,
    jobs: Jobs = None,
    json: Json = False,
    device: Device = "cpu",
) -> None:
    """Show what choosing on the test fold, ignoring patients or mixing sites would have claimed."""
    from milbench.evaluation.audit.peeking import audit_cells
    from milbench.evaluation.planning import plan_cells
    from milbench.evaluation.settings import Settings
    from milbench.folds import CrossValidation
    from milbench.models.specs.parsing import choose_models
    from milbench.report.content.audits import audit_passages
    from milbench.report.content.published import published_figures
    from milbench.report.rendering.layout import passages_text
    from milbench.tasks import find_metric

    audited_metric = find_metric(metric) if metric else None
    settings = Settings(
        protocol=CrossValidation(folds, repeats, seed),
        jobs=jobs,
        device=device,
        splits=splits,
        test_role=test_role,
        options=data.options,
    )
    settings.check_folds_are_used([name for name in ("folds", "repeats") if typed(context, name)])
    specs = choose_models(models)
    settings.check_device_is_used(spec.model for spec in specs)
    plans = plan_cells(specs, datasets, settings, data.sources)
    # They are planned dataset by dataset, and shown model by model.
    plans = [plan for spec in specs for plan in plans if plan.spec is spec]
    rows = audit_cells(plans, settings, console.progress(), audited_metric)
    for row, plan in zip(rows, plans, strict=True):
        figures = published_figures(plan.cell.model_id, plan.cell.source)
        comparable = [figure["published"] for figure in figures if figure["metric"] == row["metric"]]
        row["published"] = comparable[0] if comparable else None
    if json:
        console.print_json(rows)
    else:
        protocol = next((plan.cell.protocol for plan in plans if plan.dataset), settings.protocol)
        print(passages_text(audit_passages(rows, protocol), console.width()))
    if any(row["error"] for row in rows):
        raise typer.Exit(1)
