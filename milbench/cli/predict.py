from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from milbench.cli import console
from milbench.cli.options import DataAccess, Output, reads_data


@reads_data
def predict(
    data: DataAccess,
    file: Annotated[Path, Argument(metavar="FILE", help="A model from `milbench train`.")],
    dataset: Annotated[str, Argument(metavar="DATA", help="A path or a name. It needs no labels.")],
    instances: Annotated[bool, Option("--instances", help="Give each instance's weight or score instead.")] = False,
    plot: Annotated[Path | None, Option(help="Draw the instances' weights: .svg, .pdf or .png.")] = None,
    output: Output = None,
) -> None:
    """Score new bags with a saved model, as CSV."""
    from milbench.data.loading import open_dataset
    from milbench.models.saving import load_model
    from milbench.text import to_csv

    console.check_text(output)
    console.check_picture(plot)
    console.check_outputs([output, plot], [file, dataset])
    model = load_model(file)
    classes, features = tuple(model.class_names_ or map(str, model.classes_)), tuple(model.feature_names_ or ())
    known = {"known_classes": classes, "known_features": features}
    options = replace(data.options, need_labels=False, allow_missing=model.impute is not None, **known)  # type: ignore[arg-type]
    bags = open_dataset(dataset, options, data.sources).bags
    for note in bags.notes:
        console.say(note)
    scores = model.decision_function(bags)
    if bool(features) != bool(bags.feature_names):
        console.say("Warning: the model or the data has no column names, so columns are matched by position.")
    labels = [classes[int(score > 0)] for score in scores]
    weights = model.instance_scores(bags) if instances or plot else None
    rows = (
        _instance_rows(bags, weights)
        if instances
        else [("bag", "score", "label"), *zip(bags.ids.tolist(), scores.tolist(), labels, strict=True)]
    )
    console.deliver(to_csv(rows), output)
    if plot and weights is not None:
        from milbench.report.pictures import instance_picture, save_picture

        save_picture(instance_picture(bags, scores, weights, labels), plot)
        console.say(f"Wrote {plot}")
    if bags.labels is not None:
        (print if output else console.say)(_metrics_line(bags.labels, scores))


def _instance_rows(bags: Any, weights: Any) -> list[Any]:
    """Instances count from 1 within their bag, in the file's order."""
    places = [
        (name, place + 1) for name, size in zip(bags.ids.tolist(), bags.sizes, strict=True) for place in range(size)
    ]
    coords = (
        [()] * len(places)
        if bags.coords is None
        else [["" if v != v else f"{v:.15g}" for v in xy] for xy in bags.coords.tolist()]
    )
    header = ("bag", "instance", "score", *("x", "y") * (bags.coords is not None))
    return [
        header,
        *((*place, weight, *xy) for place, weight, xy in zip(places, weights.tolist(), coords, strict=True)),
    ]


def _metrics_line(labels: Any, scores: Any) -> str:
    from milbench.evaluation.metrics import Sweep
    from milbench.report.layout import number

    figures = ", ".join(
        f"{name} {number(values[0])}"
        for name, values in Sweep([labels], [scores]).metrics().items()
        if name != "eer-min"
    )
    return f"Against the labels of these {len(labels):,} bags: {figures}." + " One class has no AUC or EER." * (
        len(set(labels)) < 2
    )
