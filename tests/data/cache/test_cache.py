"""The cache's files, and its copies of large folders."""

import gc
import shutil
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from milbench import Bags, InputError, load
from milbench.bags import content_hash, is_streamed, mapped
from milbench.data.cache import copies
from milbench.data.cache.bagfile import read_bags, write_bags
from milbench.data.catalogue.sources import Sources
from milbench.data.loading import open_dataset
from milbench.data.options import ReadOptions
from tests.samples import assert_same_bags, witness_bags, write_folder

BAGS = witness_bags(6)


def set_version(path, version):
    content = path.read_bytes()[:-4].replace(b'"version": 2', b'"version": %d' % version)
    path.write_bytes(content := content + struct.pack("<I", zlib.crc32(content)))
    return content


def opened(data="slides", **options):
    return open_dataset(data, ReadOptions(**options), Sources())


def stored():
    return set(Path("cache/folders").resolve().glob("*.bags"))


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 100)
    return write_folder(BAGS, Path("slides"), "h5")


def test_a_file_of_version_2():
    bags = read_bags(Path(__file__).parents[2] / "formats/dense-2.bags")
    assert [bag.tolist() for bag in bags] == [[[1, 2], [3, 4]], [[5, 6]]]
    assert (bags.labels["event"].tolist(), bags.labels["time"].tolist()) == ([True, False], [1.5, 7])
    assert (bags.coords[1].tolist(), bags.slides.tolist(), bags.slide_names) == ([0, 256], [0, 1, 2], ["a", "b", "c"])
    assert (bags.task, bags.feature_names, bags.patients.tolist()) == ("survival", ["u", "v"], ["p1", "p2"])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([0.25, 0.5]),
        np.array(["é", "bc"]),
        np.array([True, False]),
        np.array([(True, 1.5), (False, 2)], [("event", "?"), ("time", "f8")]),
        np.array([(True, 1.5), (False, 2)], np.dtype([("event", "?"), ("time", "f8")], align=True)),
    ],
)
def test_labels_of_any_type_come_back(labels):
    write_bags(Path("a.bags"), Bags(np.eye(2), [0, 1, 2], labels))
    assert read_bags(Path("a.bags")).labels.tolist() == labels.tolist()


def test_python_objects_are_left_out():
    write_bags(Path("a.bags"), Bags(np.eye(2), [0, 1, 2], [None, 1]))
    assert read_bags(Path("a.bags")).labels is None


def test_two_runs_with_other_options_never_share_a_file(large):
    first, second = opened(ignore_columns=("1",)), opened(ignore_columns=("2",))
    np.testing.assert_array_equal(read_bags(first.file, verify=False).instances, np.delete(BAGS.instances, 0, 1))
    np.testing.assert_array_equal(read_bags(second.file, verify=False).instances, np.delete(BAGS.instances, 1, 1))


def test_an_outdated_copy_goes_once_nothing_uses_it(large):
    in_use = opened()
    write_folder(witness_bags(6, seed=1), large, "h5")
    unused = opened().file
    assert stored() == {in_use.file, unused}
    gc.collect()
    write_folder(edited := witness_bags(6, seed=2), large, "h5")
    latest = opened()
    assert stored() == {in_use.file, latest.file}
    assert_same_bags(latest.bags, edited)
    np.testing.assert_array_equal(read_bags(in_use.file).instances, BAGS.instances)


def test_only_the_copies_used_last_are_kept(large):
    files = []
    for column in "12345":
        files.append(opened(ignore_columns=(column,)).file)
        gc.collect()
    assert len(stored()) == copies.COPIES_PER_OWNER and files[-1] in stored()


def test_a_second_run_does_not_read_the_instances(large, monkeypatch):
    first = opened()
    assert (first.digest, first.warnings) == (content_hash(BAGS), [])
    with monkeypatch.context() as patch:
        patch.setattr(Bags, "__iter__", None)
        patch.setattr("milbench.data.cache.bagfile.zlib", None)
        second = opened()
        assert (second.digest, second.warnings) == (first.digest, [])
    flipped = opened(positive="0")
    assert flipped.file == first.file and flipped.digest == content_hash(flipped.bags) != first.digest


def test_a_damaged_copy_is_rebuilt_and_a_newer_one_refused(large):
    file = opened().file
    shutil.copy(file, "spare")
    with Path("spare").open("r+b") as spare:
        spare.write(b"\1\2\3\4")
    Path("spare").replace(file)
    assert_same_bags(load(large), BAGS)
    set_version(file, 9)
    with pytest.raises(InputError, match="newer milbench"):
        load(large)


def test_the_first_releases_copy_is_used(large):
    file = opened().file
    set_version(old := file.rename(file.with_name(file.name.partition("-")[0] + ".bags")), 1)
    assert opened().file == old and stored() == {old}


def test_workers_are_given_only_a_file_that_holds_exactly_the_bags(large):
    bags = load(large)
    np.testing.assert_array_equal(read_bags(opened(bags).file, verify=False).coords, bags.coords)
    recut = Bags(bags.instances, [0, 1, bags.n_instances], [0, 1], coords=bags.coords)
    moved = Bags(bags.instances, bags.offsets, bags.labels, coords=bags.coords + 1)
    for other in (bags[1:], bags[::-1], mapped(bags, np.negative), recut, moved):
        assert is_streamed(opened(other).bags) and opened(other).file is None


def test_presets_survive_renaming(mirror):
    dataset = opened("fox")
    dataset.id = replace(dataset.id, label="Mine", family="Mine")
    assert dataset.presets == ("fox", "animal")
