from pathlib import Path
from typing import Annotated

from typer import Option

from milbench.cli import console
from milbench.cli.options import DataAccess, Tune, reads_data
from milbench.errors import InputError


@reads_data
def train(
    data: DataAccess,
    dataset: Annotated[str, Option("--dataset", "-d", help="A name or a path.")],
    output: Annotated[Path, Option("--output", "-o", help="Where to save the model.")],
    model: Annotated[str, Option("--model", "-m", help="A built-in model, with any parameters.")] = "auto",
    seed: Annotated[int, Option(help="Decides the fit's randomness.")] = 0,
    tune: Tune = False,
) -> None:
    """Train one model on all of a dataset's bags, and save it."""
    from milbench.data.loading import open_dataset
    from milbench.evaluation.runner import announce, resolve_model
    from milbench.models.saving import check_savable, save_model
    from milbench.models.specs import parse_model
    from milbench.models.tuning import search
    from milbench.text import printable

    console.check_outputs([output], [dataset])
    choice = parse_model(model)
    check_savable(choice.model)
    opened = open_dataset(dataset, data.options, data.sources)
    announce(opened)
    bags, estimator = opened.bags, resolve_model(choice, opened, data.options)._reseeded(seed)
    chosen = search(estimator, choice.grid(), bags, bags.labels, bags.groups) if tune and choice.grid() else {}
    estimator = estimator._with(**chosen)._fit_grouped(bags, bags.labels, bags.groups)
    if not all(abs(score) < float("inf") for score in estimator.decision_function(bags[:20])):
        raise InputError("Training diverged: the scores are NaN or infinite. Lower the rate or scale the features.")
    save_model(estimator, output)
    print(printable(f"Trained {choice.name} on the {len(bags):,} bags of {opened.name}, and saved it as {output}."))
    for name, value in (chosen | estimator._choices()).items():
        print(f"  {name}: {value}")
    print("`milbench run` estimates how well it does on new bags.")
