"""Features in float16 stay so in the cache, and nothing else can tell."""

from pathlib import Path

import numpy as np
import pytest

from milbench import Bags, InputError, evaluate, load
from milbench.bags import content_hash, is_streamed, mapped, stored_bag, stored_type
from milbench.data.cache.bagfile import read_bags, read_index
from milbench.results.store import read_folders
from tests.data.cache.test_cache import opened, stored
from tests.samples import witness_bags, write_folder


class InFloat16(Bags):
    """For `write_folder`, which writes each bag as it is handed out."""

    def __iter__(self):
        return (bag.astype(np.float16) for bag in super().__iter__())


def rounded(kind, seed=0):
    bags = witness_bags(12, seed=seed)
    return kind(bags.instances.astype(np.float16), bags.offsets, bags.labels, [f"{seed}{name}" for name in bags.ids])


SINGLE = rounded(Bags)
HALF = rounded(InFloat16)


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 100)


def type_and_version(file):
    index = read_index(file)
    return index["arrays"]["instances"]["dtype"], index["version"]


@pytest.mark.parametrize("kind", ["npy", "h5", "pt"])
def test_the_copy_is_float16_and_the_bags_float32(kind):
    dataset = opened(write_folder(HALF, Path("slides"), kind))
    bags = dataset.bags
    assert type_and_version(dataset.file) == ("<f2", 3)
    assert is_streamed(bags) and dataset.digest == content_hash(SINGLE)
    np.testing.assert_array_equal(bags[3], SINGLE[3], strict=True)
    np.testing.assert_array_equal(bags.instances, SINGLE.instances, strict=True)
    np.testing.assert_array_equal(bags[[4, 1]].instances, SINGLE[[4, 1]].instances, strict=True)
    np.testing.assert_array_equal(stored_bag(bags[[4, 1]], 1), SINGLE[1].astype(np.float16), strict=True)


def test_a_conversion_works_in_float32():
    thirds = mapped(load(write_folder(HALF, Path("slides"))), lambda matrix: matrix / 3)
    assert stored_type(thirds) == np.float32
    np.testing.assert_array_equal(stored_bag(thirds, 2), SINGLE[2] / 3, strict=True)


@pytest.mark.parametrize("place", [0, 11])
def test_one_wider_file_keeps_all_its_digits(place):
    folder = write_folder(HALF, Path("slides"))
    arrays = list(SINGLE)
    arrays[place] = arrays[place] + np.float32(1e-5)
    np.save(folder / f"{HALF.ids[place]}.npy", arrays[place])
    dataset = opened(folder)
    assert type_and_version(dataset.file) == ("<f4", 2)
    found = dict(zip(dataset.bags.ids, dataset.bags, strict=True))
    np.testing.assert_array_equal(np.concatenate([found[name] for name in HALF.ids]), np.concatenate(arrays))


def test_what_is_streamed_does_not_depend_on_the_type(monkeypatch):
    file = opened(write_folder(HALF, Path("slides"))).file
    for limit, expected in ((SINGLE.instances.nbytes - 1, True), (SINGLE.instances.nbytes, False)):
        monkeypatch.setattr("milbench.bags.STREAMED_BYTES", limit)
        assert is_streamed(read_bags(file)) == expected


def test_an_overflow_is_refused_by_its_place():
    folder = write_folder(HALF, Path("slides"))
    bag = SINGLE[0].astype(np.float16)
    bag[1, 2] = np.inf
    np.save(folder / f"{HALF.ids[0]}.npy", bag)
    with pytest.raises(InputError, match="Row 2, column 3: the value is infinite"):
        load(folder)


@pytest.mark.parametrize("protocol", [{"folds": 2, "repeats": 1}, {"test": "external"}])
def test_keys_and_scores_are_those_of_float32(protocol, monkeypatch, tmp_path):
    found = []
    for kind, expected_type in ((Bags, "<f4"), (InFloat16, "<f2")):
        (tmp_path / kind.__name__).mkdir()
        monkeypatch.chdir(tmp_path / kind.__name__)
        write_folder(rounded(kind), Path("slides"))
        write_folder(rounded(kind, seed=1), Path("external"))
        models = ["probe", "dpminn:steps=5", "abmil:epochs=2,hidden=4,attention=2"]
        evaluate(models, "slides", cache="cache", results="results", jobs=1, **protocol)
        assert {type_and_version(file)[0] for file in stored()} == {expected_type}
        cells = read_folders([Path("results")])
        assert [cell.finished for cell in cells] == [True] * 3
        found.append({cell.key: [fold.scores.tolist() for fold in cell.ordered()] for cell in cells})
    assert found[0] == found[1]


def test_a_file_of_version_3(monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 0)
    bags = read_bags(Path(__file__).parents[2] / "formats/dense-3.bags")
    assert [bag.tolist() for bag in bags] == [[[0.5, -2], [65504, 2**-24]], [[5, 6]]]
    assert (stored_type(bags), bags[0].dtype, bags.feature_names) == (np.float16, np.float32, ["u", "v"])
