from pathlib import Path
from typing import Annotated

from typer import Option

from milbench.cli import console
from milbench.cli.devices import Device
from milbench.cli.options import DataAccess, Tune, reads_data


@reads_data
def train(
    data: DataAccess,
    dataset: Annotated[str, Option("--dataset", "-d", help="A name or a path.")],
    output: Annotated[Path, Option("--output", "-o", help="Where to save the model.")],
    model: Annotated[
        str, Option("--model", "-m", help="A built-in model or your torch module, with any parameters.")
    ] = "auto",
    seed: Annotated[int, Option(help="Decides the fit's randomness.")] = 0,
    tune: Tune = False,
    device: Device = "cpu",
) -> None:
    """Train one model on all of a dataset's bags, and save it."""
    from milbench.data.loading import open_dataset
    from milbench.evaluation.planning import announce, options_for
    from milbench.evaluation.settings import Settings
    from milbench.evaluation.training import train_on_all
    from milbench.folds import CrossValidation
    from milbench.models.saving import check_savable, save_model
    from milbench.models.specs.parsing import parse_model
    from milbench.text import printable

    spec = parse_model(model)
    settings = Settings(protocol=CrossValidation(seed=seed), tune=tune, device=device, options=data.options)
    check_savable(spec.model)
    settings.check_device_is_used([spec.model])
    settings.say_one_device_is_used("train")
    console.check_outputs([output], [dataset, *data.options.label_files, data.sources.cache, *spec.code.files])

    opened = open_dataset(dataset, options_for([spec], settings), data.sources)
    announce(opened)
    fitted, chosen = train_on_all(spec, opened, settings, console.progress())
    save_model(fitted, output)

    tell = console.say if console.is_standard_output(output) else print
    tell(printable(f"Trained {spec.name} on the {len(opened.bags):,} bags of {opened.name}, and saved it as {output}."))
    if chosen:
        tell("It chose:")
    for name, value in chosen.items():
        tell(printable(f"  {name}: {value}"))
    tell("`milbench run` estimates how well it does on new bags.")
