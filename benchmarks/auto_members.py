"""`auto` beside the very members that it fitted, under the full protocol: a CSV of AUC, for `report --scores`.

Usage: auto_members.py DATASET... > auc.csv. The folds and seeds are those of `milbench run`.
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score

import milbench
from milbench.evaluation.jobs import fold_of
from milbench.folds import Protocol, make_splits
from milbench.models.fitting import fit_folds


def fold_figures(bags, split):
    (auto,) = fit_folds(milbench.make_model("auto"), bags, [fold_of(split, 0, bags.labels, None)])
    test = bags[split.test]
    scores = [auto.decision_function(test), *(m.decision_function(auto._scaled(test)) for m in auto.members_.values())]
    return [((scores[0] > 0) == test.labels).mean(), *(roc_auc_score(test.labels, values) for values in scores)]


milbench.make_model("auto").warm_up()
print("dataset,auto,stats-forest,bag-forest,migraph,mind,network")
for name in sys.argv[1:]:
    bags = milbench.load(name)
    splits = make_splits(bags.labels, Protocol())
    accuracy, *aucs = np.mean(Parallel(-1)(delayed(fold_figures)(bags, split) for split in splits), axis=0)
    if len(aucs) != 6:
        sys.exit(f"auto leaves members out on {name}. Use `milbench run` there.")
    print(name, *aucs, sep=",", flush=True)
    print(f"{name}: auto's accuracy is {accuracy:.4f}", file=sys.stderr)
