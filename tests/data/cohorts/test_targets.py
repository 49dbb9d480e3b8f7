"""Labels and patients, as a table or a Python object gives them."""

import numpy as np
import pandas as pd
import pytest

from milbench import Bags, InputError, load
from milbench.bags import is_streamed
from milbench.data.checks.misleading import check_bags
from milbench.data.options import Purpose, ReadOptions, TrainingSchema
from milbench.data.readers.choosing import read_object


def read(labels=(1, 1, 0, 0), columns=None, **options):
    count = len(labels)
    frame = pd.DataFrame({"bag": list("abcdef"[:count]), "label": labels, **(columns or {}), "u": range(count)})
    return read_object(frame, None, ReadOptions(**options))


def for_model(cells, purpose=Purpose.PREDICT, positive=None, **schema):
    return read(cells, positive=positive, purpose=purpose, schema=TrainingSchema(**schema))


def test_none_is_a_class_among_words_and_a_gap_among_codes():
    assert read(["None", "Severe"], positive="severe").class_names == ["None", "Severe"]
    for labels in (["0", "1", "None"], ["mild", "severe", "NA"]):
        with pytest.raises(InputError, match=f"Row 3 has no label: '{labels[2]}' is read as missing"):
            read(labels, positive=labels[1])


def test_merged_labels_are_named_with_their_counts():
    bags = read(["1", "0", "-1", "0.0"], positive="1")
    assert "'0' (2), '-1' (1)" in bags.notes[1] and bags.class_names == ["not 1", "1"]


def test_blank_labels():
    assert read([None, None], purpose=Purpose.INSPECT).labels is None
    partly = for_model([1, None], classes=("0", "1"))
    assert partly.labels is None and partly.notes[0].startswith("Warning: Row 2 has no label")
    skipped = read([1, None, 0], skip_missing=True)
    assert skipped.ids.tolist() == ["a", "c"] and skipped.instances.tolist() == [[0], [2]]
    assert "no label: b" in skipped.notes[0]


AGAINST_THE_REST = {"classes": ("not x", "x"), "labels": ("x", "y", "z")}


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["Y", "z"], AGAINST_THE_REST, [0, 0]),
        (["x", "w"], AGAINST_THE_REST, None),
        (["x", "w"], AGAINST_THE_REST | {"positive": "x"}, None),
        (["v", "w"], AGAINST_THE_REST | {"positive": "w"}, [0, 1]),
        (["v", "w"], {"classes": ("not x", "x")}, None),
        (["x", "w"], {"classes": ("not x", "x")}, [1, 0]),
        (["yes", "no"], {"classes": ("0", "1")}, [1, 0]),
        (["1", "2"], {"classes": ("0", "1")}, None),
        (["0", "1"], {"classes": ("1", "2")}, None),
    ],
)
def test_labels_that_a_model_does_not_know_are_never_used(labels, options, expected):
    bags = for_model(labels, **options)
    if expected:
        assert bags.labels.tolist() == expected
        return
    assert bags.labels is None and bags.notes[0].startswith("Warning: ")
    with pytest.raises(InputError, match="doesn't know the label"):
        for_model(labels, Purpose.TEST, **options)


@pytest.mark.parametrize("name", ["case_id", "PATIENT", "Subject ID"])
def test_repeated_patients_are_the_groups(name):
    bags = read(columns={name: [7, 7, 8, 9]})
    assert bags.groups.tolist() == bags.patients.tolist() == ["7", "7", "8", "9"]
    assert bags.feature_names == ["u"] and "--group-column none" in bags.notes[1]
    assert read(columns={name: [7, 7, 8, 9]}, ignore_columns=(name,)).groups is not None
    for free in (read(columns={name: [7, 7, 8, 9]}, group_column="None"), read(columns={name: [6, 7, 8, 9]})):
        assert free.groups is None and free.patients[3] == "9" and free.feature_names == ["u"]


def test_doubtful_patients():
    two = {"patient": list("ppqr"), "case_id": list("stuv")}
    for columns, cause in ((two, "group the bags differently"), ({"patient": ["p", "", "q", "q"]}, "Row 2 has no pat")):
        with pytest.raises(InputError, match=cause):
            read(columns=columns)
        assert read(columns=columns, group_column="none").groups is None
    assert read(columns=two, group_column="case_id").patients.tolist() == list("stuv")
    by_site = read(columns={"patient": list("ppqr"), "site": list("ABAB")}, group_column="site")
    assert "Folds keep such groups together" in by_site.notes[-1]


def test_merging_by_patient():
    bags = read([1, 0, 1, 0], {"patient": list("pqpr")}, merge_by="patient")
    assert (bags.ids.tolist(), bags.labels.tolist(), bags.groups) == (list("pqr"), [1, 0, 0], None)
    assert bags[0].tolist() == [[0], [2]] and [bags.slide_names[index] for index in bags.slides] == list("acbd")
    with pytest.raises(InputError, match=r"Row 1 and Row 3.*conflict"):
        read(columns={"patient": list("pqpr")}, merge_by="patient")


def test_barcodes_that_share_a_patient():
    ids = ["TCGA-AB-0001-01Z-DX1", "TCGA-AB-0001-01Z-DX2", "TCGA-AB-0002-01Z-DX1"]
    arrays = [[[0.5]], [[1.5]], [[2.5]]]
    assert "share a patient (TCGA-AB-0001)" in check_bags(Bags.from_arrays(arrays, ids=ids))[0]
    assert check_bags(Bags.from_arrays(arrays, ids=ids, groups=list("ppq"))) == []


def test_bags_stay_as_they_are(monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 1)
    np.save("x.npy", np.arange(1, 7, dtype=np.float32).reshape(3, 2))
    matrix = np.load("x.npy", mmap_mode="r")
    given = Bags(matrix, [0, 1, 3], [0, 1], class_names=["well", "ill"], groups=["p", "q"], coords=np.ones((3, 2)))
    bags = load(given)
    assert is_streamed(bags) and bags.class_names == ["well", "ill"] and bags.coords is given.coords
    assert load(given, positive="well").labels.tolist() == load(given, labels=["yes", "no"]).labels.tolist() == [1, 0]
    narrow = load(given, ignore_columns=[1])
    assert narrow.instances.tolist() == [[2], [4], [6]] and narrow.groups.tolist() == ["p", "q"]
    assert given.labels.tolist() == [0, 1] and given.ids is None
