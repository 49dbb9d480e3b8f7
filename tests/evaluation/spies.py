"""Models that workers import, and so that import little."""

import json
from pathlib import Path
from typing import ClassVar

import numpy as np


class Spy:
    grid: ClassVar = {"sign": [-1, 1]}

    def __init__(self, sign=1):
        self.sign = sign

    def record(self, kind, bags):
        """In a file, since a user's model runs in a process of its own."""
        assert bags.labels is bags.ids is bags.groups is bags.instance_labels is None
        assert bags._matrix.shape[0] == len(bags)
        with Path("seen").open("a") as seen:
            print(json.dumps([kind, bags.instances[:, 0].astype(int).tolist()]), file=seen)

    def fit(self, bags, y):
        self.record("fit", bags)

    def decision_function(self, bags):
        self.record("score", bags)
        return [self.sign * (bag[:, -1].max() - 0.5) for bag in bags]


class Broken(Spy):
    def fit(self, bags, y):
        pass

    def decision_function(self, bags):
        return np.full(len(bags), {1: np.nan, 2: 0.0}[self.sign])
