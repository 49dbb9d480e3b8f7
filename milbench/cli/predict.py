from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from milbench.cli import console
from milbench.cli.devices import Device
from milbench.cli.options import DataAccess, Output, reads_data


@reads_data
def predict(
    data: DataAccess,
    file: Annotated[Path, Argument(metavar="FILE", help="A model from `milbench train`.")],
    dataset: Annotated[str, Argument(metavar="DATA", help="A path or a name. It needs no labels.")],
    instances: Annotated[bool, Option("--instances", help="Give each instance's weight or score instead.")] = False,
    plot: Annotated[
        Path | None, Option(help="Draw heatmaps: a .png, .svg or .pdf file, or a folder for one per slide.")
    ] = None,
    output: Output = None,
    module: Annotated[
        str | None, Option("--model", "-m", metavar="FILE.py:CLASS", help="The class, if it is your own torch module.")
    ] = None,
    device: Device = "cpu",
) -> None:
    """Score new bags with a saved model, as CSV."""
    import numpy as np

    from milbench.evaluation.predicting import class_names, open_new_bags
    from milbench.evaluation.settings import Settings
    from milbench.models.contract import GivesProbabilities, offers
    from milbench.models.fitting import on_device
    from milbench.models.saving import load_model
    from milbench.models.specs.parsing import parse_model
    from milbench.models.user.code import guarded
    from milbench.report.content.predictions import bag_rows, instance_rows, metrics_line
    from milbench.results.figures import check_scores
    from milbench.tasks import TASKS
    from milbench.text import to_csv

    console.check_text(output)
    picture = console.check_plot(plot)
    code = parse_model(module).code.files if module else []
    console.check_outputs([output, picture], [file, dataset, *data.options.label_files, data.sources.cache, *code])
    model = on_device(load_model(file, module), Settings(device=device).torch_device)
    task, names = TASKS[model.task_], class_names(model)
    score_instances = model.instance_scores if instances or plot else None
    bags = open_new_bags(model, dataset, data.options, data.sources)
    with guarded("The model"):
        check_scores(scores := model.decision_function(bags), bags.ids)
        if score_instances:
            check_scores(values := score_instances(bags), np.repeat(bags.ids, bags.sizes))
        columns = task.answers(scores, names)
        if names and offers(model, GivesProbabilities) and not instances:
            shares = model.predict_proba(bags)
            columns |= {f"probability_{name}": column for name, column in zip(names, shares.T, strict=True)}
    console.deliver(to_csv(instance_rows(bags, values) if instances else bag_rows(bags, columns)), output)
    if plot:
        from milbench.report.rendering.heatmaps import save_heatmaps

        titles = [task.caption(score, names) for score in scores]
        written = save_heatmaps(bags, values, titles, model.instance_quantity, plot, console.progress())
        what = plot if written == [plot] else f"{console.counted(len(written), 'heatmaps')} in {plot}"
        console.say(f"Wrote {what}")
    if bags.labels is not None:
        (console.say if console.is_standard_output(output) else print)(metrics_line(task, bags.labels, scores))
