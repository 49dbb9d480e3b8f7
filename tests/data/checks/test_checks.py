import numpy as np
import pytest

from milbench import Bags, load
from milbench.data.checks.fingerprints import fingerprint
from milbench.data.checks.misleading import check_bags
from milbench.tasks import TASKS
from milbench.tasks.survival import outcomes
from tests.samples import witness_bags

BAGS = witness_bags(40, shift=1)
OWNER = np.repeat(np.arange(40), BAGS.sizes)


def with_column(values, name="extra"):
    names = [*"abcde", name]
    return " ".join(check_bags(Bags(np.c_[BAGS.instances, values], BAGS.offsets, BAGS.labels, feature_names=names)))


def test_clean_data_gets_no_warning():
    assert with_column(BAGS.instances[:, 0].round()) == ""
    assert check_bags(witness_bags(4, shift=9)) == []  # among four bags, a perfect feature is chance


@pytest.mark.parametrize("values", [BAGS.instance_labels, -BAGS.instance_labels, 3.5 * BAGS.labels[OWNER]])
def test_a_feature_that_gives_away_the_label(values):
    assert "'extra' gives away the label" in with_column(values)


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (np.arange(len(OWNER)), "n"),
        (OWNER * 7, "n"),
        (np.random.default_rng(0).permutation(len(OWNER)), "n"),
        (OWNER // 4, "PatientID"),
    ],
)
def test_an_id_like_column(values, name):
    assert f"{name!r} looks like an id" in with_column(values, name)


def test_duplicates_and_imbalance():
    arrays = [*BAGS, BAGS[0][::-1]]
    warnings = " ".join(check_bags(Bags.from_arrays(arrays, np.arange(41) > 37)))
    assert all(words in warnings for words in ("1 bags duplicate another, such as 0 and 40", "both labels", "0.927"))


def targets_by(task, values):
    """Targets that rise with the values."""
    ranks = values.argsort(kind="stable").argsort()
    if task == "survival":
        return outcomes(np.arange(len(values)) % 3 > 0, ranks)
    return {"binary": 2 * ranks // len(ranks), "multiclass": 3 * ranks // len(ranks), "regression": ranks / 7}[task]


@pytest.mark.parametrize("task", TASKS)
def test_shortcuts_and_leaks_on_every_task(task):
    rng = np.random.default_rng(0)
    sizes, scales = rng.integers(1, 30, 90), rng.uniform(1, 9, 90)
    directions = [rng.normal(size=(size, 4)) for size in sizes]
    arrays = [bag * scale / np.linalg.norm(bag, axis=1)[:, None] for bag, scale in zip(directions, scales, strict=True)]

    def found(values, arrays=arrays):
        return " ".join(check_bags(Bags.from_arrays(arrays, targets_by(task, values), task=task)))

    assert "size-only" in found(-sizes) and "norm-only" not in found(-sizes)
    assert "norm-only" in found(scales) and "size-only" not in found(scales)
    noise = rng.random(90)
    assert found(noise) == ""
    leaking = [np.c_[bag, np.full(len(bag), value)] for bag, value in zip(arrays, noise, strict=True)]
    assert "Column '5' gives away" in found(noise, leaking)


@pytest.mark.parametrize("task", TASKS)
def test_chance_on_small_data_is_no_shortcut(task):
    for seed in range(25):
        bags = witness_bags(12 + seed, seed=seed, shift=0)
        bags.labels = targets_by(task, np.random.default_rng(seed).random(len(bags)))
        assert check_bags(bags) == []


def test_the_real_traps(mirror):
    raw = mirror / "alt.atheism/alt_atheism.mat"
    assert "'201' gives away the label" in check_bags(load(raw))[0]
    assert check_bags(load("musk1")) == []
    (shortcut,) = check_bags(load(raw, layout="mat-cell"))
    assert "norm-only" in shortcut
    molecules = load("mutagenesis-easy")
    assert len({str(sorted(bag.tolist())) for bag in molecules}) == 188 - 62
    assert "62 bags duplicate" in check_bags(molecules)[0]


@pytest.mark.parametrize(("summary", "word"), [(np.sum, "sums"), (np.mean, "means")])
def test_a_last_row_of_totals_under_any_name(summary, word):
    arrays = [*BAGS, summary(BAGS.instances, axis=0, keepdims=True)]
    bags = Bags.from_arrays(arrays, [*BAGS.labels, 0], [*BAGS.ids, "Summe"])
    assert any(f"Summe, holds the {word}" in warning for warning in check_bags(bags))


def test_a_fingerprint_tells_bags_apart_by_their_instances_alone():
    bag = np.array([[1, 0, 0], [0, np.nan, 1]], np.float32)
    same = np.array([[-0.0, -np.nan, 1], [1, 0, 0]], np.float32)
    assert fingerprint(bag) == fingerprint(same) == fingerprint(np.asfortranarray(bag))
    one_hot = [row[None] for row in np.eye(3, dtype=np.float32)]
    assert len({fingerprint(other) for other in (bag, bag[[0, 1, 1]], *one_hot)}) == 5
    assert fingerprint(bag) == 7578532986056393411  # saved models hold such values
