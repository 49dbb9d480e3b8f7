"""`auto` beside the very members that it fitted, by AUC, R2 or C-index. The folds and seeds are `milbench run`'s."""

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed

import milbench
from milbench.evaluation.execution.jobs import fold_of
from milbench.folds import CrossValidation, make_splits
from milbench.models.fitting import fit_folds
from milbench.tasks import task_of


def fold_figures(bags, split):
    task, test = task_of(bags.labels, bags.task), bags[split.test]
    with warnings.catch_warnings(action="ignore"):
        (auto,) = fit_folds(milbench.make_model("auto"), bags, [fold_of(split, 0, bags.labels, bags.groups)])
    scores = {name: member.decision_function(auto._scaled(test)) for name, member in auto.members_.items()}
    return {
        name: task.skill_of(test.labels, own) for name, own in ({"auto": auto.decision_function(test)} | scores).items()
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("datasets", nargs="+", help="names, or FILE:BAG_COLUMN:LABEL_COLUMN")
for flag, default in (("--folds", 10), ("--repeats", 5), ("--jobs", -1)):
    parser.add_argument(flag, type=int, default=default)
options = parser.parse_args()
milbench.make_model("auto").warm_up()
for dataset in options.datasets:
    name, *columns = dataset.split(":")
    bags = milbench.load(name, **dict(zip(("bag_column", "label_column"), columns, strict=False)))
    splits = make_splits(
        bags.labels, CrossValidation(options.folds, options.repeats), bags.groups, task_of(bags.labels, bags.task)
    )
    folds = Parallel(options.jobs)(delayed(fold_figures)(bags, split) for split in splits)
    means = {model: np.mean([fold[model] for fold in folds]) for model in folds[0]}
    print(f"{name}: " + ", ".join(f"{model} {mean:.3f}" for model, mean in means.items()), flush=True)
