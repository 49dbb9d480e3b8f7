from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from milbench.cli import console
from milbench.cli.devices import Device
from milbench.cli.options import DataAccess, Output, reads_data
from milbench.unused import warn_unused

if TYPE_CHECKING:
    from milbench.evaluation.answers import Answers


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
    separate_ids: Annotated[
        bool, Option("--separate-ids", help="A slide or patient here may only share its name with a training one.")
    ] = False,
    device: Device = "cpu",
) -> None:
    """Score new bags with a saved model, as CSV."""
    from milbench.evaluation.answers import answers_of
    from milbench.evaluation.execution.on_device import current_gpu, explaining_memory
    from milbench.evaluation.predicting import open_new_bags
    from milbench.evaluation.settings import Settings
    from milbench.models.fitting import on_device
    from milbench.models.saving import load_model
    from milbench.models.specs.parsing import source_files
    from milbench.report.content.predictions import bag_rows, instance_rows, metrics_line
    from milbench.text import to_csv

    console.check_text(output)
    picture = console.check_plot(plot)
    code = source_files(module) if module else []
    console.check_outputs([output, picture], [file, dataset, *data.options.label_files, data.sources.cache, *code])

    settings = Settings(device=device)
    model = on_device(load_model(file, module), settings.torch_device)
    settings.check_device_is_used([model])
    settings.say_one_device_is_used("predict")
    if data.options.impute and not model.impute:
        warn_unused(["--impute"], "the model was trained without it, and has no medians to fill in")
    # A model that can't score instances says so here, before any data is read.
    score_instances = model.instance_scores if instances or plot else None
    bags = open_new_bags(model, dataset, data.options, data.sources, separate_ids)
    with current_gpu(settings.torch_device), explaining_memory(settings.torch_device):
        answers = answers_of(model, bags, score_instances, probabilities=not instances)

    rows = instance_rows(bags, answers.instance_scores) if instances else bag_rows(bags, answers.columns)
    console.deliver(to_csv(rows), output)
    if plot:
        _draw(answers, model.instance_quantity, plot)
    if bags.labels is not None:
        tell = console.say if console.is_standard_output(output) else print
        tell(metrics_line(answers.task, bags.labels, answers.scores))


def _draw(answers: "Answers", quantity: str, plot: Path) -> None:
    from milbench.report.rendering.heatmaps import save_heatmaps

    written = save_heatmaps(
        answers.bags, answers.instance_scores, answers.captions(), quantity, plot, console.progress()
    )
    if written == [plot]:
        console.say(f"Wrote {plot}")
    else:
        console.say(f"Wrote {console.counted(len(written), 'heatmaps')} in {plot}")
