"""How well the instance weights of held-out `digits` bags point at the 9s, under the full protocol."""

import numpy as np
from sklearn.metrics import roc_auc_score

import milbench
from milbench.folds import CrossValidation, make_splits

bags = milbench.load("digits")
print("| model | all test instances | within positive bags |")
for name in ("dpminn", "attention", "gated-attention", "misvm"):
    overall, within = [], []
    for seed, split in enumerate(make_splits(bags.labels, CrossValidation())):
        test = bags[split.test]
        scores = (
            milbench.make_model(name, random_state=seed)
            .fit(bags[split.train], bags.labels[split.train])
            .instance_scores(test)
        )
        overall.append(roc_auc_score(test.instance_labels, scores))
        parts = zip(
            np.split(test.instance_labels, test.offsets[1:-1]), np.split(scores, test.offsets[1:-1]), strict=True
        )
        within += [roc_auc_score(truth, part) for truth, part in parts if truth.any()]
    print(f"| `{name}` | {np.mean(overall):.3f} | {np.mean(within):.3f} |", flush=True)
