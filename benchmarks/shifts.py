"""How often the warning about shifted features is given: for real cohorts, which should not get it, and made-up ones.

Usage: python benchmarks/shifts.py [DATASET...]
"""

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import milbench
from milbench.bags import Bags
from milbench.data.checks.shifts import FeatureProfile
from milbench.matrices import compact, dense

ORGANS = ("tcga-rcc", "tcga-nsclc")
CLASSIC = ("musk1", "musk2", "fox", "tiger", "elephant", "mutagenesis-easy", "birds", "digits", "web1", "sci.med")
LARGE_SITE = 10  # bags
TINY = 10  # bags in a tiny training cohort


def real_pairs(name: str, bags: Bags, random: np.random.Generator) -> Iterator[tuple[str, Bags, Bags]]:
    """Each kind of cohort, with its training and its new bags."""
    if bags.sites is not None:
        for site in np.unique(bags.sites):
            is_held_out = bags.sites == site
            if is_held_out.sum() >= LARGE_SITE:
                yield "a hospital held out", bags[~is_held_out], bags[is_held_out]
                yield "trained on one hospital", bags[is_held_out], bags[~is_held_out]
    if name in ORGANS:
        (other,) = set(ORGANS) - {name}
        yield "the other organ", bags, milbench.load(other)
    for _ in range(5):
        order = random.permutation(len(bags))
        first, second = np.array_split(order, 2)
        yield "a random half", bags[first], bags[second]
        yield f"trained on {TINY} bags", bags[order[:TINY]], bags[order[TINY:]]


def made_up(new: Bags, random: np.random.Generator) -> Iterator[tuple[str, Bags]]:
    values = dense(new.instances)
    changes = {
        "shifted by 3 deviations": values + 3 * values.std(axis=0),
        "5 times as large": values * 5,
        "a fifth as large": values / 5,
        "permuted": values[:, random.permutation(new.n_features)],
        "unrelated": random.normal(values.mean(), values.std(), values.shape),
    }
    for kind, changed in changes.items():
        yield kind, Bags(compact(changed), new.offsets)


def main() -> None:
    random = np.random.default_rng(1)
    false_alarms: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    misses: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    for name in sys.argv[1:] or (*ORGANS, *CLASSIC):
        bags = milbench.load(name)
        for kind, train, new in real_pairs(name, bags, random):
            false_alarms[kind].append((name, bool(FeatureProfile.of(train).warnings(new))))
        first, second = np.array_split(random.permutation(len(bags)), 2)
        profile = FeatureProfile.of(bags[first])
        for kind, new in made_up(bags[second[:50]], random):
            misses[kind].append((name, not profile.warnings(new)))
    for verb, by_kind in (("warned", false_alarms), ("missed", misses)):
        for kind, outcomes in by_kind.items():
            wrong = [name for name, is_wrong in outcomes if is_wrong]
            print(f"{kind:26} {verb} in {len(wrong)} of {len(outcomes)}  {', '.join(wrong)}")


if __name__ == "__main__":
    main()
