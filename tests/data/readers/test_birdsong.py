"""Briggs's files, and the copy of them whose labels were wrong."""

from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench.bags import content_hash
from milbench.data.catalogue.entries import catalogue
from milbench.results.reference import read_reference


def write_birdsong(bag_labels="3,1,4\n1,11\n2,2,1\n", instance_labels="1,11\n1,-1\n2,1\n2,2\n3,-1\n"):
    Path("hja_birdsong_features.txt").write_text("bag_id, [segment features]\n1,.1,1\n1,.2,2\n2,.3,3\n2,.4,4\n3,.5,5\n")
    Path("hja_birdsong_bag_labels.txt").write_text("bag_id, [labels]\n" + bag_labels)
    Path("hja_birdsong_instance_labels.txt").write_text("bag_id, instance_label\n" + instance_labels)


def test_labels_go_by_id_and_unannotated_segments_are_not_negative():
    write_birdsong()
    bags = milbench.load(".", layout="hja-birdsong")
    assert dict(zip(bags.ids.tolist(), bags.labels.tolist(), strict=True)) == {"1": 0, "2": 1, "3": 1}
    assert bags.instance_labels.tolist() == [0, -1, 1, 0, -1]
    assert bags.n_features == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"bag_labels": "1,1\n2,3\n"}, "the same recordings"), ({"instance_labels": "1,1\n2,1\n"}, "row for row")],
)
def test_files_that_disagree_are_refused(fault, cause):
    write_birdsong(**fault)
    with pytest.raises(milbench.InputError, match=cause):
        milbench.load(".", layout="hja-birdsong")


def test_a_recording_with_an_annotated_creeper_is_positive(mirror):
    bags = milbench.load("birds")
    has_creeper = np.maximum.reduceat(bags.instance_labels, bags.offsets[:-1]) == 1
    assert has_creeper.sum() == 162
    assert bags.labels[has_creeper].all()
    assert {cell.identity["data"] for cell in read_reference() if cell.dataset == "birds"} == {content_hash(bags)}


def test_the_old_copy_is_the_withdrawn_one(mirror):
    bags = milbench.load("birds")
    old = milbench.load(mirror / "birds" / "birds_brown_creeper.csv", layout="label-bag-csv")
    assert np.array_equal(old.instances, bags.instances)
    assert np.count_nonzero(old.labels != bags.labels) == 142
    assert list(catalogue()["birds"].withdrawn) == [content_hash(old)]
